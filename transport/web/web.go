// Package web serves the web console: static files, embedded in the binary.
//
// The files hold no data and need no login. The console is an ordinary client
// of the HTTP API, and can do only what its user can.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// policy lets a page load this node's files and call its API, and nothing else.
// Trusted Types with no policy make every way of parsing a string as HTML throw.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Routes returns the console's handlers by ServeMux pattern: the page at the
// root, and the files that it loads under /console.
func Routes() map[string]http.Handler {
	routes := map[string]http.Handler{}
	// Embedded files cannot fail to be read.
	_ = fs.WalkDir(static, "static", func(path string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() {
			return nil
		}
		pattern := "GET /console" + strings.TrimPrefix(path, "static")
		if path == "static/index.html" {
			pattern = "GET /{$}"
		}
		content, _ := static.ReadFile(path)
		routes[pattern] = serve(path, content)
		return nil
	})
	return routes
}

func serve(name string, content []byte) http.HandlerFunc {
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Referrer-Policy", "same-origin")
		// Asking each time keeps a browser from mixing two versions after an upgrade.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", tag)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}
