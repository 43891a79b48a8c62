// Package differential sends the same random operations to Sluice and to
// RabbitMQ, and compares what each answers. `make differential` runs it.
package differential

import (
	"crypto/rand"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/e2e/transcript"
	"github.com/sluicemq/sluice/jepsen/rig"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 50, "how many seeds to run")
	steps     = flag.Int("steps", 200, "operations for each seed")
	catchUp   = flag.Duration("catch-up", 5*time.Second, "how long RabbitMQ may take to agree")
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestSameRepliesAsRabbitMQ(t *testing.T) {
	url := os.Getenv(transcript.RabbitMQVariable)
	if url == "" {
		t.Skipf("%s is not set", transcript.RabbitMQVariable)
	}
	c := rig.Start(t, 3)
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				compare(t, seed, newSide(t, c.Nodes[seed%3].URL()), newSide(t, url))
			})
		}
	})
	c.Verify()
}

func compare(t *testing.T, seed uint64, sluice, rabbit *side) {
	prefix := "differential-" + rand.Text()[:8] + "-"
	defer rabbit.removeAll(prefix)
	g := &generator{Rand: mathrand.New(mathrand.NewPCG(seed, 0))}
	var history []string
	step := func(channel uint16, text string) {
		history = append(history, fmt.Sprint(channel, " ", text))
		text = strings.ReplaceAll(text, "$", prefix)
		sluice.do(channel, text)
		rabbit.do(channel, text)
		// Sluice has done all that follows from an operation when it answers the next.
		// RabbitMQ's queues work in the background.
		ours, theirs := sluice.observe(), rabbit.observe()
		for deadline := time.Now().Add(*catchUp); !slices.Equal(ours, theirs); theirs = rabbit.observe() {
			if time.Now().After(deadline) {
				t.Fatal(strings.ReplaceAll(fmt.Sprintf("-seed %d:\n%s\nonly Sluice:\n%s\nonly RabbitMQ:\n%s",
					seed, strings.Join(history, "\n"), missing(ours, theirs), missing(theirs, ours)), prefix, "$"))
			}
			time.Sleep(5 * time.Millisecond)
		}
		for channel := uint16(1); channel <= channels; channel++ {
			for _, line := range sluice.heard[channel] {
				g.hear(channel, line)
				history = append(history, fmt.Sprint("\t", channel, " ", line))
			}
		}
	}
	for _, text := range g.opening() {
		step(1, text)
	}
	for range *steps {
		step(g.next())
	}
}

func missing(lines, from []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) }), "\n")
}

func (s *side) removeAll(prefix string) {
	for _, name := range append([]string{dead, limited, "$never"}, queues...) {
		s.call(observer, "queue.delete queue="+prefix+name[1:], "queue.delete-ok")
	}
	for _, name := range exchanges {
		s.call(observer, "exchange.delete exchange="+prefix+name[1:], "exchange.delete-ok")
	}
}
