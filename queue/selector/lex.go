package selector

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind uint8

const (
	end    tokenKind = iota
	symbol           // an operator, or a keyword in upper case
	name
	literal
)

type token struct {
	kind   tokenKind
	text   string
	value  value
	offset int
}

var (
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "LIKE", "IN", "IS", "NULL", "ESCAPE", "TRUE", "FALSE"}
	// The groups are a number, a word, a string, a quoted name and an operator.
	tokenPattern = regexp.MustCompile(`^(?:(0[xX][0-9a-fA-F]+[lL]?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[lLfFdD]?)` +
		`|([\pL_$][\pL\pN_$.]*)|('(?:[^']|'')*')|("(?:[^"]|"")*")|(<>|<=|>=|[-+*/=<>(),]))`)
)

func lex(source string) ([]token, error) {
	var tokens []token
	for rest := source; ; {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		t := token{offset: len(source) - len(rest)}
		if rest == "" {
			return append(tokens, t), nil
		}
		groups := tokenPattern.FindStringSubmatch(rest)
		if groups == nil {
			return nil, fmt.Errorf("cannot read %.12q at offset %d", rest, t.offset)
		}
		t.kind, t.text, rest = symbol, groups[0], rest[len(groups[0]):]
		switch upper := strings.ToUpper(t.text); {
		case groups[1] != "":
			t.kind, t.value.kind = literal, exact // the parser reads it, once it knows the sign
		case groups[2] != "" && slices.Contains(keywords, upper):
			t.text = upper
		case groups[2] != "":
			t.kind = name
		case groups[3] != "":
			t.kind, t.value = literal, value{kind: text, text: unquote(t.text)}
		case groups[4] != "":
			t.kind, t.text = name, unquote(t.text)
		}
		tokens = append(tokens, t)
	}
}

func unquote(quoted string) string {
	mark := quoted[:1]
	return strings.ReplaceAll(quoted[1:len(quoted)-1], mark+mark, mark)
}

// number reads a literal in Java's syntax, as JMS asks.
func number(digits string) (v value, err error) {
	if !strings.ContainsAny(digits, "xX") && strings.ContainsAny(digits, ".eEfFdD") {
		v.kind = approximate
		v.approximate, err = strconv.ParseFloat(strings.TrimRight(digits, "fFdD"), 64)
		return v, err
	}
	v.kind = exact
	v.exact, err = strconv.ParseInt(strings.TrimRight(digits, "lL"), 0, 64)
	return v, err
}
