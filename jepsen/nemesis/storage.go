package nemesis

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

// A harm damages a file at a place where it holds something.
type harm func(path string, data []byte, at int) error

func flipBit(path string, data []byte, at int) error {
	data[at] ^= 1 << (at % 8)
	return os.WriteFile(path, data, 0o600)
}

func truncate(path string, _ []byte, at int) error  { return os.Truncate(path, int64(at)) }
func deleteFile(path string, _ []byte, _ int) error { return os.Remove(path) }

// harmFile harms any file of a stopped node that is not all zeros, and says where.
func harmFile(random *rand.Rand, n *rig.Node, h harm) (where string, err error) {
	var paths []string
	err = filepath.WalkDir(n.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, path)
		}
		return err
	})
	for _, at := range random.Perm(len(paths)) {
		data, readErr := os.ReadFile(paths[at])
		var written []int
		for offset, b := range data {
			if b != 0 {
				written = append(written, offset)
			}
		}
		if err = errors.Join(err, readErr); err == nil && len(written) > 0 {
			offset := pick(random, written)
			return fmt.Sprintf("%s %s at %d", n.Name, filepath.Base(paths[at]), offset), h(paths[at], data, offset)
		}
	}
	return "", errors.Join(err, fmt.Errorf("%s has no file to damage", n.Name))
}

func (i *injection) recordDamage(n *rig.Node) {
	i.Bed.Disks.Sync(n)
	history.Add(i.History, &i.History.Damages, history.Damage{Nodes: []string{n.Name}, At: i.History.Now()})
}

// watchLog returns a check of whether a node has printed the text since now.
func watchLog(n *rig.Node, text string) func() error {
	from := len(n.Log())
	return func() error {
		if !strings.Contains(n.Log()[from:], text) {
			return fmt.Errorf("%s has not said %q", n.Name, text)
		}
		return nil
	}
}

// scrubTime is how long a node is given to come upon damage that starting did not show.
const scrubTime = 4 * time.Second

// damageOne tries again if it hit bytes that were no longer needed.
func damageOne(h harm) func(*injection) {
	return func(i *injection) {
		n := i.anyNode()
		for range 3 {
			i.kill(n)
			where, err := harmFile(i.Random, n, h)
			i.must(err)
			i.recordDamage(n)
			reported := watchLog(n, "damage")
			n.Start()
			_ = await(i.ctx, i.Deadline, func() error { return testbed.Ask(i.ctx, n, http.MethodGet, "/readyz", nil) }) // Recover judges that
			if await(i.ctx, scrubTime, reported) == nil {
				i.describe("%s, found", where)
				// It may serve on for a while. Another fault must not find it half repaired.
				_ = await(i.ctx, i.Deadline, watchRepair(n))
				return
			}
			i.describe("%s, not noticed", where)
		}
	}
}

// watchRepair returns a check that a node which has reported damage has replaced its data.
func watchRepair(n *rig.Node) func() error {
	return func() error {
		if log := n.Log(); strings.LastIndex(log, "serving clients") < strings.LastIndex(log, "damage=") {
			return errors.New("it has not started afresh")
		}
		return nil
	}
}

func wipe(i *injection) {
	n := i.anyNode()
	i.describe("%s", n.Name)
	i.kill(n)
	i.Bed.Wipe(n)
	i.recordDamage(n)
	n.Start()
}

// damageAndElect leaves running only nodes that lack confirmed messages: those
// that were cut off, and one that has lost its data. They must elect nobody.
func damageAndElect(i *injection) {
	nodes := i.leaderFirst()
	slices.Reverse(nodes)
	stale, current := nodes[:(len(nodes)-1)/2], nodes[(len(nodes)-1)/2:]
	victim, witnesses := current[0], current[1:]
	i.split(nodes, len(stale), func() {
		rig.Sleep(i.ctx, 1500*time.Millisecond)
		i.must(await(i.ctx, i.Deadline, func() error { return publish(i.ctx, victim, 20, 0) }))
		// The stale ones too, or the data held up on their links would bring them up to date.
		i.kill(nodes...)
	})
	i.Bed.Wipe(victim)
	i.recordDamage(victim)
	i.describe("%s wiped", victim.Name)
	i.withoutMajority(nodes, func() {
		start(append(slices.Clip(stale), victim)...)
		rig.Sleep(i.ctx, 4*time.Second)
	})
	start(witnesses...)
}

// damageMajority afterwards puts the files back, as an operator with copies
// would. That is safe only because nothing may have been committed meanwhile.
func damageMajority(i *injection) {
	nodes := i.shuffled()
	victims := nodes[:len(nodes)/2+1]
	i.describe("%s", list(victims))
	i.kill(nodes...)
	reported := map[*rig.Node]func() error{}
	for _, n := range victims {
		i.must(os.CopyFS(n.DataDir+".whole", os.DirFS(n.DataDir)))
		if reported[n] = watchLog(n, "damage"); i.Random.IntN(2) == 0 {
			i.must(os.Truncate(filepath.Join(n.DataDir, "stable.db"), 100))
		} else {
			i.must(os.RemoveAll(filepath.Join(n.DataDir, "log")))
		}
	}
	d := history.Damage{Nodes: names(victims), At: i.History.Now(), Majority: true}
	start(nodes...)
	for _, n := range victims {
		if await(i.ctx, i.Deadline, reported[n]) != nil {
			d.Silent = append(d.Silent, n.Name)
		}
	}
	rig.Sleep(i.ctx, 3*time.Second)
	rig.Together(victims, (*rig.Node).Kill)
	d.Undone = i.History.Now()
	history.Add(i.History, &i.History.Damages, d)
	for _, n := range victims {
		i.Bed.Wipe(n)
		i.must(os.Rename(n.DataDir+".whole", n.DataDir))
		i.Bed.Disks.Sync(n)
	}
	start(victims...)
}

// diskFull leaves some nodes a little room, or none.
func diskFull(i *injection) {
	nodes := i.shuffled()
	nodes, room := nodes[:1+i.Random.IntN(len(nodes))], pick(i.Random, []int64{0, 0, 64 << 10, testbed.DiskFreeLimit / 2})
	i.describe("%s, with %d bytes left", list(nodes), room)
	var undo []func() bool
	for _, n := range nodes {
		undo = append(undo, i.Bed.Disks.Fill(n, room))
	}
	rig.Sleep(i.ctx, time.Second)
	i.hold()
	for _, free := range undo {
		i.Fired = free() || i.Fired
	}
}

// diskHung holds until the other nodes commit without the one whose disk it is.
func diskHung(i *injection) {
	n := i.anyNode()
	i.describe("%s", n.Name)
	resume := i.Bed.Disks.Hang(n)
	i.hold()
	i.must(await(i.ctx, i.Deadline, func() error { return publish(i.ctx, without(i.Bed.Members(), n)[0], 1, 0) }))
	i.Fired = resume()
}
