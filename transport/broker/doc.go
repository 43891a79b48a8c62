// Package broker is the client-side API that every protocol goes through. It
// logs users in, checks permissions and limits, turns operations into commands,
// and turns the state machine's effects into calls on a protocol's handlers.
//
// A protocol with long-lived connections uses Connect. It calls the methods of
// its channels as it reads, then Flush before it waits for more input, and runs
// Connection.Run on a second goroutine, where all its callbacks are made, in
// log order. A protocol of one-off requests uses Begin, whose calls block.
//
// A message goes to the log through publish.go, body.go and send.go, and comes
// back through applied.go, outbox.go and deliver.go.
package broker
