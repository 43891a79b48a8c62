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
	words    *wordMap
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
	return n.words.get([]byte(word))
}

func (n *topicNode) setChild(word string, child *topicNode) {
	switch {
	case word == "*":
		n.one = child
	case word == "#":
		n.many = child
	case n.first != nil && n.word == word:
		n.first = child
	case child != nil && n.first == nil:
		n.first, n.word = child, word
	default:
		n.words = n.words.with(word, child)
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
	return len(n.bindings) == 0 && n.words == nil && n.first == nil && n.one == nil && n.many == nil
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
				r.reach(n.words.get(word))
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

// A wordMap keeps short words, which are nearly all, in its own slots, so that
// finding one follows no pointer to its bytes. Nil is empty.
type wordMap struct {
	short map[shortWord]*topicNode
	long  map[string]*topicNode
}

// A shortWord is a length and up to 15 bytes.
type shortWord [16]byte

func shorten(word []byte) (key shortWord, fits bool) {
	key[0] = byte(len(word))
	return key, copy(key[1:], word) == len(word)
}

func (m *wordMap) get(word []byte) *topicNode {
	if m == nil {
		return nil
	}
	if key, fits := shorten(word); fits {
		return m.short[key]
	}
	return m.long[string(word)]
}

// with sets a word's node, or removes the word if that is nil.
func (m *wordMap) with(word string, n *topicNode) *wordMap {
	if m == nil {
		m = &wordMap{map[shortWord]*topicNode{}, map[string]*topicNode{}}
	}
	if key, fits := shorten([]byte(word)); fits {
		setNode(m.short, key, n)
	} else {
		setNode(m.long, word, n)
	}
	if len(m.short)+len(m.long) == 0 {
		return nil
	}
	return m
}

func setNode[K comparable](nodes map[K]*topicNode, key K, n *topicNode) {
	if nodes[key] = n; n == nil {
		delete(nodes, key)
	}
}
