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

// With many bindings, matching waits mostly for memory. So a node holds in
// itself what most nodes have only one of: a next word, and a binding.
type topicNode struct {
	seen     uint64     // the last step that reached it
	one      *topicNode // "*"
	many     *topicNode // "#"
	first    *topicNode // after word, which is then not in words
	word     string
	words    map[string]*topicNode
	loops    bool // it is its parent's many, and so also matches further words
	bindings bindingList
	space    [1]*Binding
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
	if n.first != nil && n.word == word {
		return n.first
	}
	return n.words[word]
}

func (n *topicNode) setChild(word string, child *topicNode) {
	switch {
	case word == "*":
		n.one = child
	case word == "#":
		n.many = child
	case n.first != nil && n.word == word:
		n.first = child
	case child == nil:
		delete(n.words, word)
	case n.first == nil:
		n.first, n.word = child, word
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
	if n.bindings == nil {
		n.bindings = n.space[:0]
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
	return len(n.bindings) == 0 && len(n.words) == 0 && n.first == nil && n.one == nil && n.many == nil
}

func (r *topicRouter) Match(found []*Binding, key []byte, _ *Head) []*Binding {
	r.advance()
	r.reach(&r.root)
	for more := len(key) > 0; more && len(r.next) > 0; {
		var word []byte
		word, key, more = bytes.Cut(key, []byte{'.'})
		r.advance()
		for _, n := range r.active {
			if n.first != nil && n.word == string(word) {
				r.reach(n.first)
			} else {
				r.reach(n.words[string(word)])
			}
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
