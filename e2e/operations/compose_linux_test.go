package operations

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// A service is what docker-compose makes of one in docker-compose.yml.
type service struct {
	Hostname    string
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct {
		Type, Source, Target string
		ReadOnly             bool `json:"read_only"`
	}
}

// An engine stands in for Docker. Each service runs as the image's user, in a
// root that holds only the image's files and its volumes, with a host name and a
// network namespace of its own.
type engine struct {
	t                 *testing.T
	dir, prefix, user string
	imageEnv          []string
	services          map[string]service
	// logs holds what each node printed in its last run.
	logs map[string]*bytes.Buffer
}

var composeNodes = []string{"n1", "n2", "n3"}

func (e *engine) must(args ...string) []byte {
	e.t.Helper()
	var complaint bytes.Buffer
	command := exec.Command(args[0], args[1:]...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		e.t.Fatalf("%v: %v: %s", args, err, &complaint)
	}
	return output
}

func newEngine(t *testing.T) *engine {
	compose := rig.Tool(t, "docker-compose", "version")
	rig.Tool(t, "ip", "netns", "list")
	rig.Tool(t, "unshare", "--net", "--mount", "--uts", "true")
	e := &engine{t: t, dir: t.TempDir(), prefix: fmt.Sprint("sluice-compose-", os.Getpid(), "-"), logs: map[string]*bytes.Buffer{}}
	var project struct{ Services map[string]service }
	must(t, json.Unmarshal(e.must(compose, "--file", "../../docker-compose.yml", "config", "--format", "json"), &project))
	e.services = project.Services
	dockerfile, err := os.ReadFile("../../Dockerfile")
	must(t, err)
	instruction := func(name string) string {
		return string(regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindSubmatch(dockerfile)[1])
	}
	e.user, e.imageEnv = instruction("USER"), strings.Fields(instruction("ENV"))

	root := filepath.Join(e.dir, "root")
	e.must("make", "-C", "../..", "image-files")
	e.must("cp", "-r", "../../bin/image/volumes", root)
	e.must("cp", "../../bin/image/sluice", root)
	must(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	must(t, os.WriteFile(filepath.Join(root, "etc/hosts"), nil, 0o644))
	e.must("chmod", "-R", "a+rX", root)
	e.addNamespace("hub")
	e.ip("hub", "link add bridge up type bridge")
	for name, s := range e.services {
		e.addNamespace(name)
		e.ip(name, "link set lo up")
		for _, volume := range s.Volumes {
			must(t, os.MkdirAll(filepath.Join(e.dir, volume.Source), 0o755))
			e.must("chown", e.user, filepath.Join(e.dir, volume.Source))
		}
	}
	for _, name := range composeNodes {
		e.ip("hub", "link add "+name+" up master bridge type veth peer name eth0 netns "+e.prefix+name)
		e.ip(name, "link set eth0 up")
	}
	return e
}

func (e *engine) addNamespace(name string) {
	e.must("ip", "netns", "add", e.prefix+name)
	e.t.Cleanup(func() { e.must("ip", "netns", "delete", e.prefix+name) })
}

func (e *engine) ip(name, command string) {
	e.must(append([]string{"ip", "-n", e.prefix + name}, strings.Fields(command)...)...)
}

// number gives the nodes their addresses, and their names those addresses.
func (e *engine) number(hosts ...int) {
	names := "127.0.0.1 localhost\n"
	for i, name := range composeNodes {
		e.ip(name, "address flush dev eth0")
		e.ip(name, fmt.Sprintf("address add 10.89.0.%d/24 dev eth0", hosts[i]))
		names += fmt.Sprintf("10.89.0.%d %s\n", hosts[i], name)
	}
	for name := range e.services {
		e.editHosts(name, func(string) string { return names })
	}
}

func (e *engine) editHosts(name string, edit func(hosts string) string) {
	path := filepath.Join(e.dir, "hosts-"+name)
	hosts, _ := os.ReadFile(path)
	must(e.t, os.WriteFile(path, []byte(edit(string(hosts))), 0o644))
	must(e.t, os.Chmod(path, 0o644))
}

func (e *engine) command(name string, args ...string) *exec.Cmd {
	s, script := e.services[name], "set -e; mount --bind hosts-"+name+" root/etc/hosts; "
	if s.Hostname != "" {
		script += "hostname " + s.Hostname + "; "
	}
	for _, volume := range s.Volumes {
		options := map[bool]string{false: "rw", true: "ro"}[volume.ReadOnly]
		script += fmt.Sprintf("mount --bind -o %s %s root%s; ", options, volume.Source, volume.Target)
	}
	script += `exec chroot --userspec ` + e.user + ` root "$@"`
	command := exec.Command("ip", append([]string{"netns", "exec", e.prefix + name, "unshare", "--mount", "--uts", "sh", "-c", script, "sh"}, args...)...)
	command.Dir, command.Env = e.dir, append([]string{"PATH=" + os.Getenv("PATH")}, e.imageEnv...)
	for key, value := range s.Environment {
		command.Env = append(command.Env, key+"="+value)
	}
	return command
}

// exec runs the image's binary in a service, and returns its standard output.
func (e *engine) exec(name string, args ...string) string {
	e.t.Helper()
	var complaint bytes.Buffer
	command := e.command(name, append([]string{"/sluice"}, args...)...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		e.t.Fatalf("%s: sluice %v: %v: %s", name, args, err, &complaint)
	}
	return strings.TrimSpace(string(output))
}

// up returns once every node passes its health check.
func (e *engine) up() (down func()) {
	e.exec("secrets", e.services["secrets"].Command...)
	var running []*exec.Cmd
	down = func() {
		for _, node := range running {
			_ = node.Process.Signal(syscall.SIGTERM)
		}
		for _, node := range running {
			if err := node.Wait(); err != nil || e.t.Failed() {
				e.t.Errorf("a node ended with %v:\n%s", err, node.Stderr)
			}
		}
		running = nil
	}
	e.t.Cleanup(down)
	for _, name := range composeNodes {
		node := e.command(name, append([]string{"/sluice"}, e.services[name].Command...)...)
		e.logs[name] = new(bytes.Buffer)
		node.Stderr = e.logs[name]
		must(e.t, node.Start())
		running = append(running, node)
	}
	for _, name := range composeNodes {
		rig.Eventually(e.t, name+" to be healthy", func() error { return e.command(name, e.services[name].Healthcheck.Test[1:]...).Run() })
	}
	return down
}

func TestTheComposeFileGivesAHealthyCluster(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	for name, s := range e.services {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
	}
	e.number(11, 12, 13)
	if e.command("n1", e.services["n1"].Healthcheck.Test[1:]...).Run() == nil {
		t.Fatal("the health check passes with no node")
	}
	down := e.up()
	password := e.exec("n1", "secrets", "password")
	e.exec("n1", "api", "PUT", "/api/queues/%2F/kept", `{"durable":true}`)
	down()

	e.number(12, 23, 11) // two have each other's former addresses
	// As on Debian, a machine's own name is a loopback address. Its first other one leads nowhere.
	e.editHosts("n2", func(hosts string) string { return strings.Replace(hosts, "10.89.0.23", "127.0.1.1", 1) })
	e.ip("n2", "address add 172.17.0.1/32 dev lo")
	down = e.up()
	if again := e.exec("n3", "secrets", "password"); again != password || len(password) < 20 {
		t.Fatalf("the password was %q and is %q", password, again)
	}
	e.exec("n2", "api", "GET", "/api/queues/%2F/kept")
	var cluster httpapi.ClusterJSON
	must(t, json.Unmarshal([]byte(e.exec("n3", "api", "GET", "/api/cluster")), &cluster))
	if !slices.EqualFunc(cluster.Nodes, composeNodes, func(n httpapi.NodeJSON, name string) bool { return n.ID == name && n.Voter && n.Alive }) {
		t.Fatalf("the cluster is %+v", cluster)
	}
	down()
	if !strings.Contains(e.logs["n2"].String(), "advertised=10.89.0.23:7673") {
		t.Fatal("n2 did not give out the address at which the others reach it:\n", e.logs["n2"])
	}
}
