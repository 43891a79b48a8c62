package management

import (
	"errors"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func testPolicies(t *testing.T, root caller, nodes []*rig.Node) {
	const put = "PUT policies/policies/"
	fill := func(name string, count int) {
		for range count {
			root.publish(200, "policies", "amq.default", name)
		}
	}
	look := func(name string) httpapi.QueueJSON {
		return get[httpapi.QueueJSON](root.on(nodes[1]), "queues/policies/"+name)
	}
	for name, arguments := range map[string]string{
		"plain": `{}`, "lower": `{"x-max-length":1}`, "higher": `{"x-max-length":9}`, "qpid": `{"qpid.max_count":5}`, "dead": `{}`,
	} {
		root.want(201, "PUT queues/policies/"+name, `{"arguments":`+arguments+`}`)
	}
	for _, name := range []string{"plain", "lower", "higher", "qpid"} {
		fill(name, 4)
	}
	root.want(201, put+"cap", `{"pattern":"^(?!dead)","apply-to":"queues","definition":
		{"max-length":2,"dead-letter-exchange":"","dead-letter-routing-key":"dead","ha-mode":"all"}}`)
	for name, want := range map[string]int64{"plain": 2, "lower": 1, "higher": 2, "qpid": 4, "dead": 4} {
		equal(t, look(name).Messages, want)
	}
	root.want(200, "GET queues/policies/qpid", "", `"effective_policy_definition":{"dead-letter-exchange":"","dead-letter-routing-key":"dead"}`)
	root.want(200, "GET policies/policies/cap", "", `"without_effect":["ha-mode"]`)
	root.want(204, "PUT queues/policies/plain", "") // a policy does not change what must be declared

	// Only the policy of highest priority applies, and the operator's beside it.
	root.want(201, put+"strict", `{"pattern":"plain","priority":1.0,"definition":{"max-length":4,"overflow":"reject-publish"}}`)
	root.want(201, "PUT operator-policies/policies/most", `{"pattern":"plain","definition":{"max-length":3}}`)
	fill("plain", 1)
	root.publish(429, "policies", "amq.default", "plain", "is 3")
	root.want(204, "DELETE operator-policies/policies/most", "")
	root.want(204, "DELETE policies/policies/strict", "")
	root.want(404, "DELETE policies/policies/strict", "")
	equal(t, look("plain").Messages, 2)

	root.want(201, "POST bindings/policies/e/amq.fanout/q/dead", "")
	root.want(201, put+"catch", `{"pattern":"","apply-to":"exchanges","definition":{"alternate-exchange":"amq.fanout"}}`)
	root.want(201, "PUT exchanges/policies/later", "")
	root.publish(200, "policies", "later", "nobody", `"routed":true`)
	root.want(204, "DELETE policies/policies/catch", "")
	root.publish(200, "policies", "later", "nobody", `"routed":false`)

	root.want(201, put+"brief", `{"pattern":"^higher$","priority":1,"definition":{"expires":50}}`)
	rig.Eventually(t, "the queue to expire", func() error {
		if root.names("queues/policies?name=higher") != "" {
			return errors.New("it is still there")
		}
		return nil
	})
	for body, reason := range map[string]string{
		`{"pattern":"","definition":{"federation-upstream":"a"}}`:        "federation-upstream",
		`{"pattern":"","definition":{"message-ttl":-1}}`:                 "key 'message-ttl'",
		`{"pattern":"","definition":{"alternate-exchange":1}}`:           "alternate-exchange",
		`{"pattern":"","definition":{}}`:                                 "empty",
		`{"definition":{"expires":1}}`:                                   "no pattern",
		`{"pattern":"(a)\\1","definition":{"expires":1}}`:                "pattern",
		`{"pattern":"","apply-to":"streams","definition":{"expires":1}}`: "streams",
	} {
		root.want(400, put+"bad", body, reason)
	}
}
