package console

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// BenchmarkFindOneInAMillion times a selector from typing it to the message on the screen.
func BenchmarkFindOneInAMillion(b *testing.B) {
	n := rig.Start(b, 1).Nodes[0]
	page, ch := newTab(b, n).enter(), n.Channel()
	ch.Declare("orders", nil)
	publishOrders(ch, "orders", 0, 1_000_000)
	page.openQueue("orders")
	page.shows("0", "24")
	for order := 999_999; b.Loop(); order-- {
		page.filter(fmt.Sprint("order = ", order))
		page.sees(".body", fmt.Sprint(`"order": `, order))
	}
}

// BenchmarkQueueList times the first page of 100,000 queues, from the link to the table on the screen.
func BenchmarkQueueList(b *testing.B) {
	n := rig.Start(b, 1).Nodes[0]
	n.Channel().DeclareMany(100_000)
	page := newTab(b, n).enter()
	for _, view := range [][3]string{
		{"by name", "", "of 100,000"}, {"by depth", "sort=messages_ready&descending=true", "of 100,000"}, {"filtered", "filter=07777", "of 11"},
	} {
		b.Run(view[0], func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				page.open(fmt.Sprintf("queues?%s&visit=%d", view[1], i))
				page.sees(".pager", view[2])
			}
		})
	}
}
