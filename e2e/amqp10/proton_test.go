package amqp10

import (
	"os/exec"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestProton(t *testing.T) {
	python := rig.Tool(t, "/usr/bin/python3", "-c", "import proton")
	play(t, rig.Start(t, 3), map[string]func(*scene){"python": func(s *scene) {
		s.Nodes[0].Channel().Declare("one-at-most", amqp091.Table{"qpid.max_count": 1})
		script := exec.CommandContext(s.ctx, python, "testdata/proton_client.py", s.Nodes[0].URL(), s.Nodes[1].URL(), s.Nodes[2].URL())
		if output, err := script.CombinedOutput(); err != nil {
			s.Fatalf("%v\n%s", err, output)
		}
	}})
}
