package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/jepsen/faultfs"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// controlVariable names a node's settings. They are in a file so that they outlast its process.
const controlVariable = "JEPSEN_CONTROL"

type settings struct {
	// Address is where the node listens for the suite.
	Address     string
	SegmentSize int
	// Simulated puts it on the test file system, and has it name itself to the proxies.
	Simulated   bool
	ClockOffset time.Duration
	Disk        faultfs.Conditions
}

// effects counts the times that a node's process has met each fault.
type effects struct{ ClockReads, DiskCalls, WritesLost int }

// A control is the suite's side of a node's settings.
type control struct {
	path     string
	settings settings
}

var controlClient = &http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// call returns no effects if the node is not running.
func (c *control) call(path string) (e effects) {
	if response, err := controlClient.Post("http://"+c.settings.Address+path, "", nil); err == nil {
		_ = json.NewDecoder(response.Body).Decode(&e)
		_ = response.Body.Close()
	}
	return e
}

func (b *Bed) change(n *rig.Node, change func(*settings)) effects {
	c := b.controls[n]
	change(&c.settings)
	text, _ := json.Marshal(c.settings)
	rig.Must(b.t, os.WriteFile(c.path+".new", text, 0o600))
	rig.Must(b.t, os.Rename(c.path+".new", c.path))
	return c.call("/reload")
}

// An agent is the node's side.
type agent struct {
	device                  *faultfs.Device
	clockOffset, clockReads atomic.Int64
}

func (a *agent) reload() (s settings, e effects, err error) {
	text, err := os.ReadFile(os.Getenv(controlVariable))
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	a.clockOffset.Store(int64(s.ClockOffset))
	return s, effects{ClockReads: int(a.clockReads.Load()), DiskCalls: a.device.Set(s.Disk)}, err
}

func (a *agent) wall() time.Time {
	offset := a.clockOffset.Load()
	if offset != 0 {
		a.clockReads.Add(1)
	}
	return time.Now().Add(time.Duration(offset))
}

// Adjust puts the node that this process is about to run under its bed's control.
func Adjust(config *cluster.Config) {
	a := &agent{device: faultfs.New()}
	check := func(err error) {
		if err != nil {
			panic(fmt.Sprint("the fault suite's agent: ", err))
		}
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /reload", func(w http.ResponseWriter, _ *http.Request) {
		_, e, err := a.reload()
		check(err)
		_ = json.NewEncoder(w).Encode(e)
	})
	routes.HandleFunc("POST /cut/{seed}", func(w http.ResponseWriter, r *http.Request) {
		seed, _ := strconv.ParseUint(r.PathValue("seed"), 10, 64)
		lost, err := a.device.Cut(rand.New(rand.NewPCG(seed, 0)))
		check(err)
		_ = json.NewEncoder(w).Encode(effects{WritesLost: lost})
	})
	s, _, err := a.reload()
	check(err)
	listener, err := net.Listen("tcp", s.Address)
	check(err)
	_, _, err = a.reload() // a change made before it listened reached only the file
	check(err)
	go func() { _ = http.Serve(listener, routes) }()
	config.Wall, config.SegmentSize = a.wall, s.SegmentSize
	if s.Simulated {
		config.WrapDir = a.device.Wrap
		config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return dialProxy(ctx, config.Name, network, address)
		}
	}
}
