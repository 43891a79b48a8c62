package management

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	hole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// testRabbitHole provisions a tenant, watches it work, and takes it down, as Terraform and RabbitMQ's operator do.
//
//nolint:bodyclose // status closes them, and the others have no body
func testRabbitHole(t *testing.T, root caller, nodes []*rig.Node) {
	const vhost = "a/tenant"
	c := must(hole.NewClient("http://"+root.node.HTTP, root.user, root.password))
	status := func(response *http.Response, err error) int {
		check(err)
		check(response.Body.Close())
		return response.StatusCode
	}

	overview := must(c.Overview())
	equal(t, overview.RabbitMQVersion, "4.2.0")
	equal(t, len(overview.Listeners), 6)
	equal(t, must(c.Whoami()).Tags, hole.UserTags{"administrator"})
	equal(t, len(must(c.ListNodes())), 3)
	equal(t, must(c.GetNode("n2")).IsRunning, true)
	equal(t, status(c.SetClusterName(hole.ClusterName{Name: "production"})), 204)
	equal(t, must(c.GetClusterName()).Name, "production")
	equal(t, status(c.EnableFeatureFlag(must(c.ListFeatureFlags())[0].Name)), 204)
	equal(t, must(c.HealthCheckAlarms()).Status, "ok")
	equal(t, must(c.HealthCheckLocalAlarms()).Status, "ok")
	equal(t, must(c.HealthCheckVirtualHosts()).Status, "ok")
	equal(t, must(c.HealthCheckCertificateExpiration(1, hole.DAYS)).Status, "ok")
	equal(t, must(c.HealthCheckProtocolListener(hole.AMQP091)).Status, "ok")
	equal(t, must(c.HealthCheckProtocolListener(hole.MQTT)).Status, "failed")
	equal(t, must(c.HealthCheckPortListener(uint(overview.Listeners[0].Port))).Status, "ok")
	equal(t, must(c.HealthCheckPortListener(1)).Status, "failed")
	root.want(200, "GET aliveness-test/hole", "", `"ok"`)

	equal(t, status(c.PutVhost(vhost, hole.VhostSettings{Description: "d", Tags: hole.VhostTags{"x", "y"}})), 201)
	equal(t, must(c.GetVhost(vhost)).Tags, hole.VhostTags{"x", "y"})
	settings := hole.UserSettings{PasswordHash: hole.Base64EncodedSaltedPasswordHashSHA512(password), HashingAlgorithm: hole.HashingAlgorithmSHA512}
	equal(t, status(c.PutUser("tenant", settings)), 201)
	equal(t, status(c.UpdatePermissionsIn(vhost, "tenant", hole.Permissions{Configure: "^$", Write: ".*", Read: ".*"})), 201)
	equal(t, must(c.GetPermissionsIn(vhost, "tenant")).Configure, "^$")
	equal(t, len(must(c.ListPermissionsOf("tenant"))), 1)
	equal(t, status(c.DeclareExchange(vhost, "events", hole.ExchangeSettings{Type: "topic", Durable: true})), 201)
	jobs := hole.QueueSettings{Type: "quorum", Durable: true, Arguments: map[string]any{"x-message-ttl": 600000}}
	equal(t, status(c.DeclareQueue(vhost, "jobs 1", jobs)), 201)
	equal(t, status(c.DeclareQueue(vhost, "jobs 1", jobs)), 204)
	_, err := c.DeclareQueue(vhost, "jobs 1", hole.QueueSettings{Durable: true})
	equal(t, err.(hole.ErrorResponse).StatusCode, 400) //nolint:errorlint // it is not wrapped
	binding := hole.BindingInfo{Source: "events", Destination: "jobs 1", DestinationType: "queue", RoutingKey: "a.#", Arguments: map[string]any{"n": 1}}
	location := must(c.DeclareBinding(vhost, binding)).Header.Get("Location")
	bindings := must(c.ListQueueBindingsBetween(vhost, "events", "jobs 1"))
	equal(t, location, "jobs%201/"+url.PathEscape(bindings[0].PropertiesKey))
	equal(t, len(must(c.ListQueueBindings(vhost, "jobs 1"))), 2)
	equal(t, len(must(c.ListExchangeBindingsWithSource(vhost, "events"))), 1)
	equal(t, status(c.PutPolicy(vhost, "cap", hole.Policy{Pattern: "^jobs", ApplyTo: "queues", Definition: hole.PolicyDefinition{"max-length": 9}})), 201)
	equal(t, must(c.GetPolicy(vhost, "cap")).Pattern, "^jobs")

	config := amqp.Config{Vhost: vhost, Properties: amqp.Table{"connection_name": "worker"}}
	conn := must(amqp.DialConfig("amqp://tenant:"+password+"@"+nodes[1].AMQP, config))
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	equal(t, conn.Properties["cluster_name"], any("production"))
	ch := must(conn.Channel())
	check(ch.Qos(1, 0, false))
	check(ch.Confirm(false))
	deliveries := must(ch.Consume("jobs 1", "w1", false, false, false, false, nil))
	for range 3 {
		equal(t, must(ch.PublishWithDeferredConfirm("events", "a.b", false, false, amqp.Publishing{})).Wait(), true)
	}
	rig.Receive(t, deliveries)

	q := must(c.GetQueue(vhost, "jobs 1"))
	equal(t, []int{q.Messages, q.MessagesReady, q.MessagesUnacknowledged, q.Consumers, int(q.MessageStats.Publish)}, []int{3, 2, 1, 1, 3})
	equal(t, []string{q.Policy, (*q.ConsumerDetails)[0].ChannelDetails.User}, []string{"cap", "tenant"})
	equal(t, must(c.PagedListQueuesWithParameters(url.Values{"page": {"1"}, "name": {"^jobs"}, "use_regex": {"true"}})).ItemCount, 1)
	name := must(c.ListConnectionsOfUser("tenant"))[0].Name
	connection := must(c.GetConnection(name))
	equal(t, []any{connection.Node, connection.Vhost, connection.Channels, connection.ClientProperties["connection_name"]}, []any{"n2", vhost, 1, "worker"})
	channel := must(c.GetChannel(must(c.ListChannels())[0].Name))
	equal(t, []int{channel.Number, channel.PrefetchCount, channel.ConsumerCount, channel.UnacknowledgedMessageCount}, []int{1, 1, 1, 1})
	root.want(200, "GET connections/"+url.PathEscape(name)+"/channels", "", `"confirm":true`)
	consumer := must(c.ListConsumersIn(vhost))[0]
	equal(t, []string{consumer.ConsumerTag, consumer.ChannelDetails.ConnectionName}, []string{"w1", name})

	equal(t, status(c.CloseConnection(name)), 204)
	equal(t, rig.Receive(t, closed).Code, 320)
	exported := must(c.ListVhostDefinitions(vhost))
	equal(t, status(c.UploadVhostDefinitions(exported, "hole")), 204)
	equal(t, must(c.GetQueue("hole", "jobs 1")).Policy, "cap")
	equal(t, status(c.PurgeQueue(vhost, "jobs 1")), 204)
	equal(t, status(c.DeleteBinding(vhost, bindings[0])), 204)
	equal(t, len(must(c.ListBindingsIn(vhost))), 1)
	equal(t, status(c.DeletePolicy(vhost, "cap")), 204)
	equal(t, status(c.DeleteQueue(vhost, "jobs 1")), 204)
	equal(t, status(c.DeleteExchange(vhost, "events")), 204)
	equal(t, status(c.DeleteUser("tenant")), 204)
	equal(t, status(c.DeleteVhost(vhost)), 204)
	equal(t, slices.ContainsFunc(must(c.ListVhosts()), func(v hole.VhostInfo) bool { return v.Name == vhost }), false)
}
