package selector

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxDepth bounds nesting, and with it the parser's stack. Deeper is refused.
const maxDepth = 100

// A term is an expression and what is known of its type.
type term struct {
	expression
	kind kind
}

// A parser descends by precedence. After its first error it sees only the end
// of the input, so every rule returns promptly.
type parser struct {
	tokens []token
	depth  int
	err    error
}

func parse(source string) (expression, error) {
	if len(source) > MaxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	tokens, err := lex(source)
	if err != nil {
		return nil, err
	}
	p := &parser{tokens: tokens}
	root := p.as(boolean, p.or())
	if p.tokens[0].kind != end {
		p.fail("an operator")
	}
	return root, p.err
}

func (p *parser) fail(wanted string) {
	if at := p.tokens[0]; p.err == nil && at.kind == end {
		p.err = fmt.Errorf("expected %s at the end", wanted)
	} else if p.err == nil {
		p.err = fmt.Errorf("expected %s at offset %d, near %.20q", wanted, at.offset, at.text)
	}
	p.tokens = p.tokens[len(p.tokens)-1:]
}

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

// accept takes the next token if it is one of the symbols, and returns it.
func (p *parser) accept(symbols ...string) string {
	if t := p.tokens[0]; t.kind == symbol && slices.Contains(symbols, t.text) {
		return p.next().text
	}
	return ""
}

func (p *parser) expect(symbol string) {
	if p.accept(symbol) == "" {
		p.fail(symbol)
	}
}

// as refuses a term that can never be of the wanted kind.
func (p *parser) as(wanted kind, t term) expression {
	if t.kind != null && t.kind != wanted {
		p.fail(map[kind]string{boolean: "a condition", exact: "a number", text: "a string"}[wanted] + " before this")
	}
	return t.expression
}

func (p *parser) nested(rule func() term) term {
	if p.depth++; p.depth > maxDepth {
		p.fail(fmt.Sprintf("at most %d levels of nesting", maxDepth))
		return term{}
	}
	defer func() { p.depth-- }()
	return rule()
}

func (p *parser) or() term  { return p.junction("OR", p.and) }
func (p *parser) and() term { return p.junction("AND", p.not) }

func (p *parser) junction(keyword string, operand func() term) term {
	first := operand()
	var rest []expression
	for p.accept(keyword) != "" {
		rest = append(rest, p.as(boolean, operand()))
	}
	if rest == nil {
		return first
	}
	return term{junction(keyword == "OR", slices.Insert(rest, 0, p.as(boolean, first))...), boolean}
}

func (p *parser) not() term {
	if p.accept("NOT") != "" {
		return term{not(p.as(boolean, p.nested(p.not))), boolean}
	}
	return p.predicate()
}

func (p *parser) predicate() term {
	left := p.sum()
	if operator := p.accept("=", "<>"); operator != "" {
		return term{comparison(operator, left.expression, p.sum().expression), boolean}
	}
	if operator := p.accept("<", "<=", ">", ">="); operator != "" {
		return term{comparison(operator, p.as(exact, left), p.as(exact, p.sum())), boolean}
	}
	isNull := p.accept("IS") != ""
	negated := p.accept("NOT") != ""
	var test expression
	switch {
	case isNull:
		p.expect("NULL")
		test = func(m subject) value { return truth(left.expression(m).kind == null) }
	case p.accept("BETWEEN") != "":
		return term{p.between(p.as(exact, left), negated), boolean}
	case p.accept("IN") != "":
		test = textTest(p.as(text, left), p.list())
	case p.accept("LIKE") != "":
		test = textTest(p.as(text, left), p.pattern())
	case negated:
		p.fail("BETWEEN, IN or LIKE")
	default:
		return left
	}
	if negated {
		test = not(test)
	}
	return term{test, boolean}
}

// between evaluates its subject once, so that nesting cannot multiply the work.
func (p *parser) between(subjectOf expression, negated bool) expression {
	low := p.as(exact, p.sum())
	p.expect("AND")
	high := p.as(exact, p.sum())
	return func(m subject) value {
		v := constant(subjectOf(m))
		if negated {
			return junction(true, comparison("<", v, low), comparison(">", v, high))(m)
		}
		return junction(false, comparison(">=", v, low), comparison("<=", v, high))(m)
	}
}

func (p *parser) text() string {
	if p.tokens[0].value.kind != text {
		p.fail("a string")
	}
	return p.next().value.text
}

func (p *parser) list() func(string) bool {
	p.expect("(")
	members := map[string]bool{p.text(): true}
	for p.accept(",") != "" {
		members[p.text()] = true
	}
	p.expect(")")
	return func(s string) bool { return members[s] }
}

func (p *parser) pattern() func(string) bool {
	pattern, escape := p.text(), rune(-1)
	if p.accept("ESCAPE") != "" {
		character := p.text()
		if escape, _ = utf8.DecodeRuneInString(character); utf8.RuneCountInString(character) != 1 {
			p.fail("an escape of one character before this")
		}
	}
	var source strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case !escaped && r == escape:
			escaped = true
		case !escaped && r == '%':
			source.WriteString(".*")
		case !escaped && r == '_':
			source.WriteString(".")
		default:
			source.WriteString(regexp.QuoteMeta(string(r)))
			escaped = false
		}
	}
	compiled, err := regexp.Compile(`(?s)^` + source.String() + `$`)
	if err != nil || escaped {
		p.fail("a complete pattern before this")
		return nil
	}
	return compiled.MatchString
}

func (p *parser) sum() term     { return p.chain(p.product, "+", "-") }
func (p *parser) product() term { return p.chain(p.unary, "*", "/") }

func (p *parser) chain(operand func() term, operators ...string) term {
	left := operand()
	for operator := p.accept(operators...); operator != ""; operator = p.accept(operators...) {
		left = term{arithmetic(operator, p.as(exact, left), p.as(exact, operand())), exact}
	}
	return left
}

func (p *parser) unary() term {
	sign := p.accept("+", "-")
	if t := p.tokens[0]; t.value.kind == exact {
		v, err := number(sign + t.text)
		if err != nil {
			p.fail("a number that fits 64 bits")
		}
		p.next()
		return term{constant(v), exact}
	}
	if sign != "" {
		return term{arithmetic(sign, constant(value{kind: exact}), p.as(exact, p.nested(p.unary))), exact}
	}
	return p.primary()
}

func (p *parser) primary() term {
	if word := p.accept("TRUE", "FALSE"); word != "" {
		return term{constant(truth(word == "TRUE")), boolean}
	}
	if p.accept("NULL") != "" {
		return term{constant(value{}), null}
	}
	if p.accept("(") != "" {
		defer p.expect(")")
		return p.nested(p.or)
	}
	switch p.tokens[0].kind {
	case name:
		return term{identifier(p.next().text), null}
	case literal:
		return term{constant(p.next().value), text}
	}
	p.fail("a value")
	return term{}
}
