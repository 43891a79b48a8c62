package serve

import "testing"

func TestAdvertised(t *testing.T) {
	for _, test := range []struct{ listen, given, want string }{
		{"10.0.0.1:7672", "", "10.0.0.1:7672"},
		{"0.0.0.0:7672", "", "mq1:7672"},
		{"[::]:7672", "", "mq1:7672"},
		{":7672", "other", "other:7672"},
		{":7672", "other:1", "other:1"},
		{":7672", "fd00::1", "[fd00::1]:7672"},
		{":7672", "[fd00::1]", "[fd00::1]:7672"},
	} {
		if got, err := advertised("cluster-addr", test.listen, test.given, "mq1"); got != test.want {
			t.Errorf("%+v gives %q, %v", test, got, err)
		}
	}
}
