// Package amqp10 serves AMQP 1.0 over the broker's client-side API. Each link
// and each transaction is a broker channel.
//
// A connection has two goroutines. One reads frames and calls the broker; it
// waits for the answer to an attach, a detach, an end or a discharge, and for
// nothing else. The other runs the broker's callbacks, and alone writes. Each
// field says whose it is.
package amqp10
