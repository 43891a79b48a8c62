// Package queue says what a message, a queue and an exchange are.
//
// It does no I/O and reads no clock. Times are milliseconds since 1970, passed
// in by the caller. Message bytes stay in the log, which this package reaches
// only through a BlobReader.
package queue
