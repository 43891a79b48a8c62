package management

import (
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

const adminPassword = "the-first-administrator's"

// TestOnThreeNodes shares one cluster. Each part has a vhost of its own.
func TestOnThreeNodes(t *testing.T) {
	t.Parallel()
	cluster := rig.Start(t, 3, rig.Admin("root", adminPassword), rig.Flags("--log-level", "debug"))
	for _, part := range []struct {
		name string
		test func(*testing.T, caller, []*rig.Node)
	}{
		{"hole", testRabbitHole}, {"lists", testLists}, {"messages", testMessages}, {"rates", testRates}, {"tags", testTags},
		{"private", testPrivateQueues}, {"revoke", testRevocation}, {"users", testUsers}, {"policies", testPolicies}, {"atomic", testAtomicImport},
		{"heirs", testNoInheritance},
	} {
		run(t, part.name, func(t *testing.T) {
			root := admin(t, cluster.Nodes[0])
			root.want(201, "PUT vhosts/"+part.name, "")
			part.test(t, root, cluster.Nodes)
		})
	}
	cluster.Verify()
	run(t, "no secret is logged", func(t *testing.T) { testLogs(t, cluster.Nodes) })
	run(t, "a node is down", func(t *testing.T) {
		root := admin(t, cluster.Nodes[0])
		root.want(200, "GET health/checks/node-is-quorum-critical", "")
		cluster.Nodes[2].Kill()
		root.want(503, "GET health/checks/node-is-quorum-critical", "", "only 1 of 3")
		root.want(200, "GET nodes/n3", "", `"running":false`)
		root.want(200, "GET overview", "")
		root.want(503, "DELETE connections/username/root", "", "n3")
	})
}
