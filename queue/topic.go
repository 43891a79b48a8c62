package queue

import (
	"bytes"
	"strings"
)

// topicRouter is a trie of binding keys by word. It follows all the patterns
// that could match at once, so a key costs at most its words times the nodes
// in play, however many "#" the patterns hold.
type topicRouter struct {
	root         topicNode
	step         uint64
	active, next []*topicNode
}

type topicNode struct {
	words    map[string]*topicNode
	one      *topicNode // "*"
	many     *topicNode // "#"
	loops    bool       // it is its parent's many, and so also matches further words
	seen     uint64     // the last step that reached it
	bindings bindingList
}

func (*topicRouter) Check(*Binding) *Error { return nil }

// topicWords splits a key. The empty key has no words, as in RabbitMQ.
func topicWords(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func (n *topicNode) child(word string) *topicNode {
	switch word {
	case "*":
		return n.one
	case "#":
		return n.many
	}
	return n.words[word]
}

func (n *topicNode) setChild(word string, child *topicNode) {
	switch {
	case word == "*":
		n.one = child
	case word == "#":
		n.many = child
	case child == nil:
		delete(n.words, word)
	case n.words == nil:
		n.words = map[string]*topicNode{word: child}
	default:
		n.words[word] = child
	}
}

func (r *topicRouter) Add(b *Binding) {
	n := &r.root
	for _, word := range topicWords(b.Key) {
		if n.child(word) == nil {
			n.setChild(word, &topicNode{loops: word == "#"})
		}
		n = n.child(word)
	}
	n.bindings.Add(b)
}

func (r *topicRouter) Remove(b *Binding) { r.root.remove(topicWords(b.Key), b) }

func (n *topicNode) remove(words []string, b *Binding) (empty bool) {
	if len(words) == 0 {
		n.bindings.Remove(b)
	} else if child := n.child(words[0]); child != nil && child.remove(words[1:], b) {
		n.setChild(words[0], nil)
	}
	return len(n.bindings) == 0 && len(n.words) == 0 && n.one == nil && n.many == nil
}

func (r *topicRouter) Match(found []*Binding, key []byte, _ *Head) []*Binding {
	r.advance()
	r.reach(&r.root)
	for more := len(key) > 0; more && len(r.next) > 0; {
		var word []byte
		word, key, more = bytes.Cut(key, []byte{'.'})
		r.advance()
		for _, n := range r.active {
			r.reach(n.words[string(word)])
			r.reach(n.one)
			if n.loops {
				r.reach(n)
			}
		}
	}
	for _, n := range r.next {
		found = append(found, n.bindings...)
	}
	return found
}

func (r *topicRouter) advance() {
	r.step++
	r.active, r.next = r.next, r.active[:0]
}

// reach puts a node in play, with each "#" after it, which may match no word.
func (r *topicRouter) reach(n *topicNode) {
	for ; n != nil && n.seen != r.step; n = n.many {
		n.seen = r.step
		r.next = append(r.next, n)
	}
}
