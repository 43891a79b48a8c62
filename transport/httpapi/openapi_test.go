package httpapi

import (
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/transport/admin"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
	"github.com/sluicemq/sluice/transport/metrics"
)

type description struct {
	Paths      map[string]map[string]json.RawMessage
	Components struct {
		Parameters, Responses map[string]json.RawMessage
		Schemas               map[string]struct {
			AdditionalProperties bool
			Required             []string
			Properties           map[string]json.RawMessage
		}
	}
}

func readDescription(t *testing.T) (d description, text []byte) {
	t.Helper()
	text, err := openAPI()
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d, text
}

// rabbitRoutes are described by RabbitMQ.
var rabbitRoutes = regexp.MustCompile(`^/api/(` +
	`(overview|whoami|cluster-name|definitions|nodes|users|vhosts|permissions|(operator-)?policies|bindings|connections|channels|consumers|` +
	`feature-flags|deprecated-features|health/checks|aliveness-test|topic-permissions|parameters|(vhost|user)-limits)(/.*)?|` +
	`(queues|exchanges)(/{vhost}(/{name}(/(contents|get|publish|bindings.*))?)?)?)$`)

func TestOpenAPIHasEveryRouteOfOurOwnAndNoOther(t *testing.T) {
	d, _ := readDescription(t)
	s := New(nil)
	s.ServeMetrics(metrics.Handlers{})
	for _, pattern := range s.patterns {
		method, path, _ := strings.Cut(pattern, " ")
		if strings.HasPrefix(path, "/api/") && !rabbitRoutes.MatchString(path) && d.Paths[path][strings.ToLower(method)] == nil {
			t.Errorf("%s is not in openapi.yaml", pattern)
		}
	}
	for path, operations := range d.Paths {
		for method := range operations {
			if pattern := strings.ToUpper(method) + " " + path; method != "parameters" && !slices.Contains(s.patterns, pattern) {
				t.Errorf("%s is described and not served", pattern)
			}
		}
	}
}

func jsonFields(t reflect.Type) (fields []reflect.StructField) {
	for f := range t.Fields() {
		if fields = append(fields, f); f.Anonymous {
			fields = append(fields, jsonFields(f.Type)...)
		}
	}
	return fields
}

func TestOpenAPISchemasAreThoseOfTheTypes(t *testing.T) {
	d, text := readDescription(t)
	types := map[string]any{
		"Error": messagejson.Error{}, "Message": messagejson.Message{}, "Browsed": messagejson.BrowseReply{}, "Queried": messagejson.QueryReply{},
		"Receipts": ReceiptsJSON{}, "Settled": SettledJSON{}, "Move": MoveJSON{}, "Moved": broker.Moved{}, "Dispatcher": admin.Dispatcher{},
		"Imported": ImportJSON{}, "Queue": QueueJSON{}, "Cluster": ClusterJSON{}, "Node": NodeJSON{}, "Verified": VerifyJSON{},
	}
	for name, schema := range d.Components.Schemas {
		for _, f := range jsonFields(reflect.TypeOf(types[name])) {
			key, optional, _ := strings.Cut(f.Tag.Get("json"), ",")
			if key == "" || schema.Properties[key] == nil && schema.AdditionalProperties {
				continue
			}
			if schema.Properties[key] == nil || slices.Contains(schema.Required, key) != (optional == "") {
				t.Errorf("%s.%s is missing, or wrong about being required", name, key)
			}
			delete(schema.Properties, key)
		}
		if len(schema.Properties) > 0 {
			t.Errorf("%s has no %v", name, slices.Collect(maps.Keys(schema.Properties)))
		}
	}
	for _, reference := range regexp.MustCompile(`"#/components/\w+/(\w+)"`).FindAllStringSubmatch(string(text), -1) {
		if name := reference[1]; types[name] == nil && d.Components.Parameters[name] == nil && d.Components.Responses[name] == nil {
			t.Errorf("%s leads nowhere", reference[0])
		}
	}
}

func TestOpenAPIParametersAreThoseThatAreRead(t *testing.T) {
	d, _ := readDescription(t)
	// The refusal of an unknown key lists the known ones.
	_, _, browse := admin.ParseBrowse("q", url.Values{"?": {""}})
	_, _, query := admin.ParseQuery("q", url.Values{"?": {""}})
	const q = "/api/queues/{vhost}/{name}"
	for refusal, operation := range map[string]json.RawMessage{browse.Text: d.Paths[q+"/browse"]["get"], query.Text: d.Paths[q+"/query"]["post"]} {
		var described struct {
			Parameters []struct {
				Name string
				Ref  string `json:"$ref"`
			}
		}
		if err := json.Unmarshal(operation, &described); err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, p := range described.Parameters {
			names = append(names, p.Name+strings.TrimPrefix(p.Ref, "#/components/parameters/"))
		}
		if !strings.HasSuffix(refusal, "the keys are "+strings.Join(names, ", ")) {
			t.Errorf("described: %v; but %s", names, refusal)
		}
	}
}
