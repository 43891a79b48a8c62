package selector

import "cmp"

type kind uint8

const (
	// null is also the truth value "unknown", and at parse time the kind of
	// an expression whose type depends on the message.
	null kind = iota
	boolean
	exact
	approximate
	text
	opaque // a table or an array: present, and like nothing
)

type value struct {
	kind        kind
	exact       int64 // 0 or 1 for a boolean
	approximate float64
	text        string
}

type expression func(subject) value

func constant(v value) expression { return func(subject) value { return v } }

func truth(b bool) value {
	if b {
		return value{kind: boolean, exact: 1}
	}
	return value{kind: boolean}
}

func (v value) numeric() bool { return v.kind == exact || v.kind == approximate }

func (v value) float() float64 {
	if v.kind == exact {
		return float64(v.exact)
	}
	return v.approximate
}

func not(e expression) expression {
	return func(m subject) value {
		if v := e(m); v.kind == boolean {
			return truth(v.exact == 0)
		}
		return value{}
	}
}

// junction is OR if one true term decides it, and AND if one false term does.
func junction(decisive bool, terms ...expression) expression {
	return func(m subject) value {
		result := truth(!decisive)
		for _, term := range terms {
			if v := term(m); v.kind != boolean {
				result = value{}
			} else if (v.exact == 1) == decisive {
				return v
			}
		}
		return result
	}
}

func comparison(operator string, left, right expression) expression {
	return func(m subject) value {
		a, b := left(m), right(m)
		switch {
		case a.kind == null || b.kind == null:
			return value{}
		case a.kind == exact && b.kind == exact:
			return truth(compare(operator, a.exact, b.exact))
		case a.numeric() && b.numeric():
			return truth(compare(operator, a.float(), b.float()))
		case a.kind != b.kind || a.kind == opaque || operator != "=" && operator != "<>":
			return truth(false) // JMS: comparing unlike types is false
		}
		return truth((a == b) == (operator == "="))
	}
}

func compare[T cmp.Ordered](operator string, a, b T) bool {
	switch operator {
	case "=":
		return a == b
	case "<>":
		return a != b
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	}
	return a >= b
}

func arithmetic(operator string, left, right expression) expression {
	return func(m subject) value {
		switch a, b := left(m), right(m); {
		case !a.numeric() || !b.numeric():
			return value{}
		case a.kind == approximate || b.kind == approximate:
			return value{kind: approximate, approximate: calculate(operator, a.float(), b.float())}
		case operator == "/" && b.exact == 0:
			return value{}
		default:
			return value{kind: exact, exact: calculate(operator, a.exact, b.exact)}
		}
	}
}

func calculate[T int64 | float64](operator string, a, b T) T {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	}
	return a / b
}

// textTest is LIKE or IN: unknown of null, and false of anything but a string.
func textTest(e expression, test func(string) bool) expression {
	return func(m subject) value {
		v := e(m)
		if v.kind == null {
			return v
		}
		return truth(v.kind == text && test(v.text))
	}
}
