// Package amqp091 serves AMQP 0-9-1, with RabbitMQ's extensions.
//
// Each connection has two goroutines. One reads frames and calls the broker.
// The other runs the broker's callbacks, and is the only one that writes.
package amqp091

import "fmt"

// A method is a class id and a method id, as they start a method frame.
type method uint32

func (m method) String() string { return fmt.Sprintf("%d.%d", m>>16, m&0xffff) }

const (
	classConnection = 10
	classBasic      = 60
)

const (
	connectionStart     method = 10<<16 | 10
	connectionStartOk   method = 10<<16 | 11
	connectionTune      method = 10<<16 | 30
	connectionTuneOk    method = 10<<16 | 31
	connectionOpen      method = 10<<16 | 40
	connectionOpenOk    method = 10<<16 | 41
	connectionClose     method = 10<<16 | 50
	connectionCloseOk   method = 10<<16 | 51
	connectionBlocked   method = 10<<16 | 60
	connectionUnblocked method = 10<<16 | 61
	updateSecret        method = 10<<16 | 70
	updateSecretOk      method = 10<<16 | 71

	channelOpen    method = 20<<16 | 10
	channelOpenOk  method = 20<<16 | 11
	channelFlow    method = 20<<16 | 20
	channelFlowOk  method = 20<<16 | 21
	channelClose   method = 20<<16 | 40
	channelCloseOk method = 20<<16 | 41

	accessRequest   method = 30<<16 | 10
	accessRequestOk method = 30<<16 | 11

	exchangeDeclare   method = 40<<16 | 10
	exchangeDeclareOk method = 40<<16 | 11
	exchangeDelete    method = 40<<16 | 20
	exchangeDeleteOk  method = 40<<16 | 21
	exchangeBind      method = 40<<16 | 30
	exchangeBindOk    method = 40<<16 | 31
	exchangeUnbind    method = 40<<16 | 40
	exchangeUnbindOk  method = 40<<16 | 51

	queueDeclare   method = 50<<16 | 10
	queueDeclareOk method = 50<<16 | 11
	queueBind      method = 50<<16 | 20
	queueBindOk    method = 50<<16 | 21
	queuePurge     method = 50<<16 | 30
	queuePurgeOk   method = 50<<16 | 31
	queueDelete    method = 50<<16 | 40
	queueDeleteOk  method = 50<<16 | 41
	queueUnbind    method = 50<<16 | 50
	queueUnbindOk  method = 50<<16 | 51

	basicQos          method = 60<<16 | 10
	basicQosOk        method = 60<<16 | 11
	basicConsume      method = 60<<16 | 20
	basicConsumeOk    method = 60<<16 | 21
	basicCancel       method = 60<<16 | 30
	basicCancelOk     method = 60<<16 | 31
	basicPublish      method = 60<<16 | 40
	basicReturn       method = 60<<16 | 50
	basicDeliver      method = 60<<16 | 60
	basicGet          method = 60<<16 | 70
	basicGetOk        method = 60<<16 | 71
	basicGetEmpty     method = 60<<16 | 72
	basicAck          method = 60<<16 | 80
	basicReject       method = 60<<16 | 90
	basicRecoverAsync method = 60<<16 | 100
	basicRecover      method = 60<<16 | 110
	basicRecoverOk    method = 60<<16 | 111
	basicNack         method = 60<<16 | 120

	confirmSelect   method = 85<<16 | 10
	confirmSelectOk method = 85<<16 | 11

	txSelect     method = 90<<16 | 10
	txSelectOk   method = 90<<16 | 11
	txCommit     method = 90<<16 | 20
	txCommitOk   method = 90<<16 | 21
	txRollback   method = 90<<16 | 30
	txRollbackOk method = 90<<16 | 31
)
