package httpapi

import (
	"testing"

	"github.com/sluicemq/sluice/transport/broker"
)

func FuzzPlanImport(f *testing.F) {
	f.Add(`{"queues":[{"name":"q","durable":"true","arguments":{"x-max-length":1}}],"bindings":[{"source":"amq.topic","destination":"q"}]}`)
	f.Add(`{"users":[{"name":"u","password_hash":"","tags":"a,b"}],"vhosts":[{"name":"v","limits":[]}],"permissions":[{"user":"u","read":"("}]}`)
	f.Add(`{"policies":[{"name":"p","pattern":"^(?!a)","definition":{"expires":1}}],"parameters":[{"component":"operator_policy","value":{}}]}`)
	rules := &broker.Options{Limits: broker.Limits{MaxHeaderSize: 128 << 10, MaxTableNesting: 32}}
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := PlanImport(rules, []byte(text), "")
		if err != nil {
			return
		}
		for _, contents := range plan.Definitions.Contents {
			for _, q := range contents.Queues {
				if err := rules.CheckDefinition(q.Arguments, q.Name); err != nil || q.Name == "" {
					t.Fatalf("the queue %q was accepted: %v", q.Name, err)
				}
			}
		}
	})
}
