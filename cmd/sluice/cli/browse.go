package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
)

const (
	// followPause is the wait between looks at a queue that has nothing new.
	followPause = 200 * time.Millisecond
	// maxPageBytes bounds the answer that is held in memory. Past it, the page is
	// asked for again with fewer messages, down to one of any size.
	maxPageBytes = 16 << 20
)

// A browser walks a queue. All of its state is here, so it goes on at any node.
type browser struct {
	listing
	selector        string
	include         []string
	limit, pageSize uint64
	follow          bool

	// next is the wanted position. It means nothing until placed is set.
	next   uint64
	placed bool
	// end is where the queue ended when we first looked.
	queueID, end      uint64
	shown, passedOver uint64

	// fitting is how many messages are expected to fit in maxPageBytes.
	fitting uint64
	answer  bytes.Buffer
}

func (c *client) browse() *cobra.Command {
	b := &browser{listing: listing{client: c, clip: true}}
	var browse *cobra.Command
	browse = command("browse QUEUE", "Read a queue's messages without taking them", func(ctx context.Context, args []string) error {
		if b.pageSize == 0 {
			return errors.New("--page-size must be at least 1")
		}
		b.placed, b.fitting = browse.Flags().Changed("from"), b.pageSize
		if err := b.run(ctx, c.path(queuePath+"/browse", args...)); ctx.Err() == nil || !b.follow {
			return err
		}
		return nil
	})
	browse.Long = `Read a queue's messages without taking them, from its start to where it ended
when the browse began. If messages leave the queue before the browse reaches
them, standard error says how many were missed.`
	f := browse.Flags()
	b.define(f)
	f.StringVar(&b.selector, "selector", "", "only messages that match this JMS `expression`")
	f.StringSliceVar(&b.include, "include", nil, "also messages in these `states`: unacked, delayed")
	f.Uint64Var(&b.next, "from", 0, "begin at this `position` (default: the queue's start)")
	f.Uint64Var(&b.limit, "limit", 0, "stop after this `number` of messages (default: all)")
	f.Uint64Var(&b.pageSize, "page-size", 1000, "largest `number` of messages to ask for at once")
	f.BoolVar(&b.follow, "follow", false, "go on with new messages, until interrupted")
	return browse
}

func (b *browser) request(path string) remote.Request {
	request, size := get(path), b.fitting
	if b.limit > 0 {
		size = min(size, b.limit-b.shown)
	}
	query := url.Values{"limit": {fmt.Sprint(size)}}
	if b.selector != "" {
		query.Set("selector", b.selector)
		request.Slow = -1 // it may have to read the whole queue to find a match
	}
	if len(b.include) > 0 {
		query.Set("include", strings.Join(b.include, ","))
	}
	if b.placed {
		query.Set("start", fmt.Sprint(b.next))
		query.Set("end", fmt.Sprint(max(b.next, b.end)))
	}
	if b.queueID != 0 {
		query.Set("queue_id", fmt.Sprint(b.queueID))
		query.Set("snapshot", fmt.Sprint(!b.follow))
	}
	request.Query = query
	return request
}

// fetch reads a page whole before any of it is printed, since the broker hangs
// up on a reader as slow as a pager.
func (b *browser) fetch(ctx context.Context, path string) (page, error) {
	for {
		request := b.request(path)
		err := b.broker.Stream(ctx, request, func(body io.Reader, _ int64) error {
			if b.answer.Reset(); b.fitting > 1 {
				body = io.LimitReader(body, maxPageBytes)
			}
			_, err := b.answer.ReadFrom(body)
			return err
		})
		switch size := b.answer.Len(); {
		case err != nil:
			return page{}, err
		case size >= maxPageBytes && b.fitting > 1:
			b.fitting = max(1, b.fitting/8)
			continue
		case size < maxPageBytes/4:
			b.fitting += min(b.fitting, b.pageSize-b.fitting)
		}
		return b.decode(request, b.answer.Bytes())
	}
}

func (b *browser) run(ctx context.Context, path string) error {
	bar := newProgress("browsing", -1)
	bar.off = bar.off || b.out.terminal || b.follow
	defer bar.clear()
	for b.limit == 0 || b.shown < b.limit {
		p, err := b.fetch(ctx, path)
		if err != nil {
			return err
		}
		if !b.placed {
			b.next, b.placed = p.Start, true
		}
		if b.queueID == 0 || b.follow {
			b.queueID, b.end, bar.total = p.QueueID, p.End, int64(p.End-b.next)
		}
		from := b.next
		if reached := min(p.Start, b.end); reached > b.next {
			bar.clear()
			notice("missed %s (positions %d to %d): gone from the queue before the browse got there", count(reached-b.next, "message"), b.next, reached-1)
			b.next = reached
		}
		if err := b.show(&p); err != nil {
			return err
		}
		if bar.add(int64(b.next - from)); b.next < b.end {
			continue
		} else if !b.follow {
			break
		}
		select {
		case <-ctx.Done():
		case <-time.After(followPause):
		}
	}
	if bar.clear(); b.passedOver > 0 && b.selector == "" {
		notice("missed %s between those shown: already removed, held by consumers or delayed (see --include)", count(b.passedOver, "message"))
	} else if b.shown == 0 && !b.json && !b.bodies {
		notice("no messages")
	}
	return nil
}

// show prints a page, and moves past it. An empty page is the end.
func (b *browser) show(p *page) error {
	after, shown := max(b.next, b.end), uint64(len(p.Messages))
	if shown > 0 {
		after = p.Messages[shown-1].Position + 1
	}
	b.passedOver += after - b.next - shown
	b.next, b.shown = after, b.shown+shown
	if err := b.print(p); err != nil {
		return err
	}
	return b.out.Flush()
}
