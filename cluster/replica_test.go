package cluster

import (
	"slices"
	"testing"
	"unicode"

	"github.com/hashicorp/raft"
)

func TestMajorityPartners(t *testing.T) {
	// A letter is a node, and a capital one votes. The leader is L, or l.
	for nodes, want := range map[string][]string{
		"L": nil, "La": nil, "LA": {"A"}, "ALB": {"A", "B"}, "LABcd": {"A", "B"}, "LABC": nil, "LABCD": nil, "lAB": nil, "AB": nil,
	} {
		var servers []raft.Server
		for _, letter := range nodes {
			server := raft.Server{ID: raft.ServerID(unicode.ToUpper(letter)), Suffrage: raft.Nonvoter}
			if unicode.IsUpper(letter) {
				server.Suffrage = raft.Voter
			}
			servers = append(servers, server)
		}
		if got := majorityPartners(servers, "L"); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", nodes, got, want)
		}
	}
}
