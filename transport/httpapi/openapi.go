package httpapi

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"sync"

	"go.yaml.in/yaml/v3"
)

//go:embed openapi.yaml
var openAPISource []byte

// openAPI is served as JSON, because not every tool follows YAML's anchors.
var openAPI = sync.OnceValues(func() (json.RawMessage, error) {
	var document map[string]any
	if err := yaml.Unmarshal(openAPISource, &document); err != nil {
		return nil, err
	}
	return json.Marshal(document)
})

func (s *Server) openAPIRoutes() {
	s.handle("GET /api/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		document, _ := openAPI() // a test has read it
		writeJSON(w, http.StatusOK, document)
	})
}
