// Package pattern matches names against regular expressions, for the state machine.
//
// The syntax is Go's, with lookahead and lookbehind added, because RabbitMQ's
// users write policies such as ^(?!amq\.).* with them. Libraries that have those
// backtrack, and stop only by the clock, on which replicas would disagree. Here
// no instruction runs twice at one place for one starting point, so a match
// takes at most the program's size times the square of the name's length.
package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// The bounds on a pattern, past which it is refused.
const (
	maxLength       = 4096
	maxInstructions = 4096
)

// A Pattern is a compiled expression. One goroutine uses it at a time.
type Pattern struct {
	program *syntax.Prog
	// looks holds the lookarounds, by the number of the empty group that stands for each.
	looks map[uint32]*look
	// anchored is set if a match can start only where the text does, which must then start with prefix.
	anchored bool
	prefix   string

	text    []rune
	visited []bool
}

type look struct {
	*Pattern
	behind, negated bool
	// known holds, by place in the text, 0 or else whether it matched (1) or not (-1).
	known []int8
}

// Go's parser is shown each lookaround as a group with one of these names.
var lookNames = map[string]string{"(?=": "_ahead", "(?!": "_not_ahead", "(?<=": "_behind", "(?<!": "_not_behind"}

// tokens finds the openings of lookarounds, and the quotes, escapes and classes in which those mean nothing.
var tokens = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\(\?<?[=!]`)

// Compile compiles an expression.
func Compile(expression string) (*Pattern, error) {
	if len(expression) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	tree, err := syntax.Parse(tokens.ReplaceAllStringFunc(expression, func(token string) string {
		if name, ok := lookNames[token]; ok {
			return "(?P<" + name + ">"
		}
		return token
	}), syntax.Perl)
	if fault := new(syntax.Error); errors.As(err, &fault) {
		return nil, errors.New(fault.Code.String()) // its excerpt would show the names above
	}
	room := maxInstructions
	p := compile(tree, &room)
	if room < 0 {
		return nil, fmt.Errorf("it takes more than %d steps to spell out", maxInstructions)
	}
	return p, nil
}

func compile(tree *syntax.Regexp, room *int) *Pattern {
	p := &Pattern{looks: map[uint32]*look{}}
	if p.extractLooks(tree, room); *room >= 0 {
		p.program, _ = syntax.Compile(tree.Simplify()) // it never fails
		*room -= len(p.program.Inst)
		if p.anchored = p.program.StartCond()&syntax.EmptyBeginText != 0; p.anchored {
			p.prefix = literalPrefix(p.program)
		}
	}
	return p
}

// literalPrefix returns what every match starts with. Prog.Prefix would stop at the anchor.
func literalPrefix(program *syntax.Prog) string {
	var prefix []rune
	for i := &program.Inst[program.Start]; ; i = &program.Inst[i.Out] {
		switch {
		case i.Op == syntax.InstNop || i.Op == syntax.InstCapture || i.Op == syntax.InstEmptyWidth:
		case i.Op == syntax.InstRune1 && i.Rune[0] != utf8.RuneError: // which also matches any invalid byte
			prefix = append(prefix, i.Rune[0])
		default:
			return string(prefix)
		}
	}
}

func (p *Pattern) extractLooks(tree *syntax.Regexp, room *int) {
	for opening, name := range lookNames {
		if tree.Name == name {
			p.looks[uint32(tree.Cap)] = &look{Pattern: compile(tree.Sub[0], room), behind: opening[2] == '<', negated: opening[len(opening)-1] == '!'}
			tree.Sub[0] = &syntax.Regexp{Op: syntax.OpEmptyMatch}
		}
	}
	for _, sub := range tree.Sub {
		p.extractLooks(sub, room)
	}
}

// anywhere lets a match end at any place.
const anywhere = -1

// Matches reports whether the pattern matches some part of the name.
func (p *Pattern) Matches(name string) bool {
	if !strings.HasPrefix(name, p.prefix) {
		return false
	}
	text := p.text[:0]
	for _, r := range name {
		text = append(text, r)
	}
	p.begin(text)
	return p.search(0, len(text), anywhere)
}

func zeroed[T bool | int8](items []T, size int) []T {
	items = slices.Grow(items[:0], size)[:size]
	clear(items)
	return items
}

func (p *Pattern) begin(text []rune) {
	p.text = text
	for _, l := range p.looks {
		l.begin(text)
		l.known = zeroed(l.known, len(text)+1)
	}
}

// search reports whether a match starts at one of the places from first to last, and stops at end.
func (p *Pattern) search(first, last, end int) bool {
	p.visited = zeroed(p.visited, len(p.program.Inst)*(len(p.text)+1))
	if p.anchored {
		last = 0
	}
	for at := first; at <= last; at++ {
		if p.run(uint32(p.program.Start), at, end) {
			return true
		}
	}
	return false
}

func (p *Pattern) run(pc uint32, at, end int) bool {
	for {
		visited := &p.visited[at*len(p.program.Inst)+int(pc)]
		if *visited {
			return false
		}
		*visited = true
		instruction := &p.program.Inst[pc]
		passes := true
		switch pc = instruction.Out; instruction.Op {
		case syntax.InstMatch:
			return end == anywhere || at == end
		case syntax.InstFail:
			return false
		case syntax.InstNop:
		case syntax.InstAlt, syntax.InstAltMatch:
			if p.run(instruction.Arg, at, end) {
				return true
			}
		case syntax.InstCapture:
			l := p.looks[instruction.Arg/2]
			passes = l == nil || l.holds(at)
		case syntax.InstEmptyWidth:
			passes = instruction.MatchEmptyWidth(p.runeAt(at-1), p.runeAt(at))
		default:
			passes = at < len(p.text) && instruction.MatchRune(p.text[at])
			at++
		}
		if !passes {
			return false
		}
	}
}

func (p *Pattern) runeAt(at int) rune {
	if at < 0 || at >= len(p.text) {
		return -1
	}
	return p.text[at]
}

func (l *look) holds(at int) bool {
	if l.known[at] == 0 {
		if l.known[at] = -1; l.behind && l.search(0, at, at) || !l.behind && l.search(at, at, anywhere) {
			l.known[at] = 1
		}
	}
	return l.known[at] > 0 != l.negated
}
