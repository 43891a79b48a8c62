package httpapi

import (
	"net/http"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

func (s *Server) featureRoutes() {
	s.route("GET /api/feature-flags", monitoring, func(c *call) *queue.Error { return respond(c, featureFlags) })
	s.route("PUT /api/feature-flags/{name}/enable", administrator, enableFeature)
	// Tools that take stock of a broker list these. None can be made here.
	for _, path := range []string{
		"topic-permissions", "users/{user}/topic-permissions", "vhosts/{vhost}/topic-permissions", "parameters", "parameters/{component}",
		"parameters/{component}/{vhost}", "vhost-limits", "vhost-limits/{vhost}", "user-limits", "user-limits/{user}", "deprecated-features/used",
	} {
		s.route("GET /api/"+path, monitoring, func(c *call) *queue.Error { return respond(c, []struct{}{}) })
	}
}

type featureFlagJSON struct {
	Name        string `json:"name"`
	Description string `json:"desc"`
	State       string `json:"state"`
	Stability   string `json:"stability"`
	ProvidedBy  string `json:"provided_by"`
}

func feature(name, description string) featureFlagJSON {
	return featureFlagJSON{name, description, "enabled", "required", "sluice"}
}

// featureFlags are those of RabbitMQ's whose behaviour Sluice has. None can be off.
var featureFlags = []featureFlagJSON{
	feature("quorum_queue", "Queues are replicated by Raft"),
	feature("implicit_default_bindings", "The default exchange needs no bindings"),
	feature("virtual_host_metadata", "Vhosts have a description and tags"),
	feature("drop_unroutable_metric", "Unroutable messages are counted"),
}

func enableFeature(c *call) *queue.Error {
	if !slices.ContainsFunc(featureFlags, func(f featureFlagJSON) bool { return f.Name == c.name("name") }) {
		return queue.PreconditionFailed.Errorf("the feature flag '%s' is not supported", c.name("name"))
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
