package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

func (s *Server) checkRoutes() {
	for path, check := range map[string]func(*call) (checkJSON, *queue.Error){
		"alarms": checkAlarms, "local-alarms": checkLocalAlarms, "virtual-hosts": checkCommit, "metadata-store/initialized": checkReady,
		"is-in-service": checkReady, "ready-to-serve-clients": checkReady, "node-is-quorum-critical": checkQuorum,
		"port-listener/{port}": checkPort, "protocol-listener/{protocol}": checkProtocol, "certificate-expiration/{within}/{unit}": checkCertificate,
	} {
		s.route("GET /api/health/checks/"+path, management, answerCheck(check))
	}
	s.route("GET /api/aliveness-test/{vhost}", management, answerCheck(checkCommit))
}

// checkJSON is a health check's answer. It has failed if it has a reason.
type checkJSON struct {
	Status    string      `json:"status"`
	Reason    string      `json:"reason,omitempty"`
	Alarms    []alarmJSON `json:"alarms,omitempty"`
	Port      int         `json:"port,omitempty"`
	Ports     []int       `json:"ports,omitempty"`
	Protocols []string    `json:"protocols,omitempty"`
}

type alarmJSON struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

func answerCheck(check func(*call) (checkJSON, *queue.Error)) func(*call) *queue.Error {
	return func(c *call) *queue.Error {
		body, err := check(c)
		if err != nil && err.Code != queue.ConnectionForced {
			return err
		} else if err != nil {
			body.Reason = err.Text
		}
		status := http.StatusOK
		if body.Status = "ok"; body.Reason != "" {
			body.Status, status = "failed", http.StatusServiceUnavailable
		}
		writeJSON(c.w, status, body)
		return nil
	}
}

func (c *call) alarms(node string) (body checkJSON, _ *queue.Error) {
	err := c.read(func(m *fsm.Machine, _ int64) *queue.Error {
		for member := range m.Members() {
			if member.DiskLow && member.Name == cmp.Or(node, member.Name) {
				body.Alarms, body.Reason = append(body.Alarms, alarmJSON{member.Name, "disk"}), "publishers are blocked, because a disk is low"
			}
		}
		return nil
	})
	return body, err
}

func checkAlarms(c *call) (checkJSON, *queue.Error)      { return c.alarms("") }
func checkLocalAlarms(c *call) (checkJSON, *queue.Error) { return c.alarms(c.broker.Node().Name()) }

// checkCommit sends an entry the way that every message goes: through a majority's disks, and back.
func checkCommit(c *call) (checkJSON, *queue.Error) {
	err := c.catchUp()
	if err == nil {
		err = c.broker.Probe(c.r.Context())
	}
	return checkJSON{}, err
}

func checkReady(c *call) (checkJSON, *queue.Error) {
	return checkJSON{Reason: c.broker.WhyNotReady()}, nil
}

// checkQuorum fails if stopping this node would leave no majority. A node alone passes, as in RabbitMQ.
func checkQuorum(c *call) (body checkJSON, _ *queue.Error) {
	node, voters, others := c.broker.Node(), 0, 0
	for _, answer := range node.Statuses(c.r.Context()) {
		if answer.Peer.Voter {
			if voters++; answer.Peer.ID != node.ID() && answer.Value.Epoch != 0 {
				others++
			}
		}
	}
	if voters > 1 && others <= voters/2 {
		body.Reason = fmt.Sprintf("without this node, only %d of %d voters would be serving", others, voters)
	}
	return body, nil
}

func checkPort(c *call) (body checkJSON, _ *queue.Error) {
	wanted, err := strconv.Atoi(c.name("port"))
	if err != nil {
		return body, queue.PreconditionFailed.Errorf("'%s' is not a port", c.name("port"))
	}
	for _, l := range describeListeners("", c.broker.Listeners) {
		body.Ports = append(body.Ports, l.Port)
	}
	if slices.Contains(body.Ports, wanted) {
		body.Port = wanted
	} else {
		body.Reason = fmt.Sprintf("nothing listens on port %d", wanted)
	}
	return body, nil
}

var protocolAliases = map[string]string{"amqp091": "amqp", "amqp10": "amqp", "amqps": "amqp/ssl", "amqp091/ssl": "amqp/ssl", "amqp10/ssl": "amqp/ssl"}

func checkProtocol(c *call) (body checkJSON, _ *queue.Error) {
	for _, l := range c.broker.Listeners {
		body.Protocols = append(body.Protocols, l.Protocol)
	}
	for wanted := range strings.SplitSeq(strings.ToLower(c.name("protocol")), ",") {
		if !slices.Contains(body.Protocols, cmp.Or(protocolAliases[wanted], wanted)) {
			body.Reason = fmt.Sprintf("nothing listens for '%s'", wanted)
		}
	}
	return body, nil
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificate(c *call) (body checkJSON, _ *queue.Error) {
	within, err := strconv.ParseUint(c.name("within"), 10, 16)
	days := daysIn[c.name("unit")]
	if err != nil || days == 0 {
		return body, queue.PreconditionFailed.Errorf("the path must end in a whole number and then days, weeks, months or years")
	}
	if expiry := c.broker.CertificateExpiry; expiry != nil {
		if at := expiry(); at.Before(time.Now().AddDate(0, 0, int(within)*days)) {
			body.Reason = "the TLS certificate expires at " + at.UTC().Format(time.RFC3339)
		}
	}
	return body, nil
}
