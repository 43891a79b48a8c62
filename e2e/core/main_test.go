// Package core tests replication, storage and AMQP 0-9-1 through real clients and real processes.
package core

import (
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
