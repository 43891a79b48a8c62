package httpapi

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// PageJSON is a list that was asked for with page=.
type PageJSON[T any] struct {
	PageCounts
	Items []T `json:"items"`
}

// PageCounts says where a page lies in its list.
type PageCounts struct {
	TotalCount    int `json:"total_count"`
	FilteredCount int `json:"filtered_count"`
	ItemCount     int `json:"item_count"`
	Page          int `json:"page"`
	PageSize      int `json:"page_size"`
	PageCount     int `json:"page_count"`
}

// The size of a page unless page_size is given, and the most that it may be.
const (
	DefaultPageSize = 100
	MaxPageSize     = 500
)

// A listing is a list whose items are described only when they are needed, so
// that one page of a long list is cheap and the whole is never in memory.
type listing[Key, Item any] struct {
	// keys are in the list's own order.
	keys []Key
	name func(Key) string
	// describe yields those of the keys that still have an item, which is valid until the next.
	describe func([]Key) iter.Seq2[Key, *Item]
}

// respondList answers with items that are already described.
func respondList[Item any](c *call, items []Item, name func(*Item) string) *queue.Error {
	keys := make([]*Item, len(items))
	for i := range items {
		keys[i] = &items[i]
	}
	return listing[*Item, Item]{keys, name, describeEach(func(item *Item) Item { return *item })}.respond(c)
}

func describeEach[Key, Item any](describe func(Key) Item) func([]Key) iter.Seq2[Key, *Item] {
	return func(keys []Key) iter.Seq2[Key, *Item] {
		return func(yield func(Key, *Item) bool) {
			var item Item
			for _, key := range keys {
				if item = describe(key); !yield(key, &item) {
					return
				}
			}
		}
	}
}

// respond answers with what the query's name, use_regex, sort, sort_reverse,
// page, page_size and columns choose.
func (l listing[Key, Item]) respond(c *call) *queue.Error {
	query := c.r.URL.Query()
	counts := PageCounts{TotalCount: len(l.keys)}
	if err := l.filter(query); err != nil {
		return err
	}
	if err := l.sort(query); err != nil {
		return err
	}
	opening, closing := "[", "]\n"
	if query.Has("page") {
		if err := counts.choose(query, len(l.keys)); err != nil {
			return err
		}
		l.keys = l.keys[min(len(l.keys), (counts.Page-1)*counts.PageSize):][:counts.ItemCount]
		head, _ := json.Marshal(counts)
		opening, closing = fmt.Sprintf(`%s,"items":[`, head[:len(head)-1]), "]}\n"
	}
	beginJSON(c.w, http.StatusOK)
	out := bufio.NewWriterSize(c.w, 64<<10)
	encoder, columns, separator := json.NewEncoder(out), parseColumns(query.Get("columns")), ""
	_, _ = out.WriteString(opening)
	for _, item := range l.describe(l.keys) {
		_, err := out.WriteString(separator)
		if separator = ","; err != nil {
			break // the client has gone
		} else if columns == nil {
			_ = encoder.Encode(item)
		} else {
			whole, _ := json.Marshal(item)
			_, _ = out.Write(columns.keep(whole))
		}
	}
	_, _ = out.WriteString(closing)
	_ = out.Flush()
	return nil
}

// filterTimeout bounds matching a whole list against a pattern, which can backtrack.
const filterTimeout = 10 * time.Second

// maxFilterBytes bounds a pattern, whose compiling has no time limit and can take a thousand times its size.
const maxFilterBytes = 4096

func (l *listing[Key, Item]) filter(query url.Values) (failure *queue.Error) {
	wanted := query.Get("name")
	if wanted == "" {
		return nil
	}
	lower := strings.ToLower(wanted)
	matches := func(name string) bool { return strings.Contains(strings.ToLower(name), lower) }
	if query.Get("use_regex") == "true" {
		if len(wanted) > maxFilterBytes {
			return queue.PreconditionFailed.Errorf("name: a pattern may have at most %d bytes", maxFilterBytes)
		}
		pattern, err := broker.CompilePattern("(?i)" + wanted)
		if err != nil {
			return queue.PreconditionFailed.Errorf("name: %v", err)
		}
		deadline := time.Now().Add(filterTimeout)
		matches = func(name string) bool {
			found, err := pattern.MatchString(name)
			if err != nil || time.Now().After(deadline) {
				failure = queue.PreconditionFailed.Errorf("name: the pattern %q takes too long to match", wanted)
			}
			return found
		}
	}
	l.keys = slices.DeleteFunc(l.keys, func(key Key) bool { return failure != nil || !matches(l.name(key)) })
	return failure
}

func (l *listing[Key, Item]) sort(query url.Values) *queue.Error {
	if path := query.Get("sort"); path != "" {
		read, ok := fieldReader[Item](path)
		if !ok {
			return queue.PreconditionFailed.Errorf("sort: these items have no number or text called '%s'", path)
		}
		type ranked struct {
			sortValue
			place int
			key   Key
		}
		ranks := make([]ranked, 0, len(l.keys))
		for key, item := range l.describe(l.keys) {
			ranks = append(ranks, ranked{read(item), len(ranks), key})
		}
		slices.SortFunc(ranks, func(a, b ranked) int {
			return cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text), a.place-b.place)
		})
		l.keys = l.keys[:len(ranks)]
		for i := range ranks {
			l.keys[i] = ranks[i].key
		}
	}
	if query.Get("sort_reverse") == "true" {
		slices.Reverse(l.keys)
	}
	return nil
}

func (p *PageCounts) choose(query url.Values, items int) *queue.Error {
	var pageErr, sizeErr error
	p.Page, pageErr = strconv.Atoi(query.Get("page"))
	p.PageSize, sizeErr = strconv.Atoi(cmp.Or(query.Get("page_size"), strconv.Itoa(DefaultPageSize)))
	switch {
	case pageErr != nil || p.Page < 1:
		return queue.PreconditionFailed.Errorf("page must be a whole number, 1 or more")
	case sizeErr != nil || p.PageSize < 1 || p.PageSize > MaxPageSize:
		return queue.PreconditionFailed.Errorf("page_size must be a whole number from 1 to %d", MaxPageSize)
	}
	p.FilteredCount, p.PageCount = items, (items+p.PageSize-1)/p.PageSize
	if p.Page > max(1, p.PageCount) {
		return queue.PreconditionFailed.Errorf("page_out_of_range")
	}
	p.ItemCount = min(p.PageSize, items-(p.Page-1)*p.PageSize)
	return nil
}
