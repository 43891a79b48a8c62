// Package fsm is the replicated state of a broker.
//
// Replicas that apply the same entries reach the same state and return the
// same effects. Nothing here reads a clock or a socket, and the order of a Go
// map never reaches state.
//
// The caller applies entries in log order, one at a time, and does not read the
// machine meanwhile. It keeps readable every span that Image.Spans lists, and
// those of the effects that it has not finished with.
package fsm
