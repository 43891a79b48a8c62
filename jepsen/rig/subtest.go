package rig

// For returns the node as a subtest's clients see it: their failures and
// cleanups are that test's. It cannot start or stop the process.
func (n *Node) For(t T) *Node {
	return &Node{Name: n.Name, AMQP: n.AMQP, HTTP: n.HTTP, Spare: n.Spare, User: n.User, Password: n.Password, cluster: &Cluster{t: t}}
}
