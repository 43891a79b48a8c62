package store

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// An Identity is who a data directory belongs to.
type Identity struct {
	// ID is the Raft identity. It is random, and dies with the directory.
	ID string
	// Cluster is empty until the node has founded or joined one.
	Cluster string
}

// labelPrefix and a cluster's identity name an empty file among the log's. It
// says whose they are if the stable store is lost.
const labelPrefix = "cluster-"

// Identity returns who the directory belongs to.
func (s *Store) Identity() Identity { return s.manifest.Load().Identity }

// SetCluster records the cluster that the node has founded or joined.
func (s *Store) SetCluster(id string) error {
	// The label first, so that no entry is ever stored under another cluster's.
	if err := s.label(id); err != nil {
		return err
	}
	return s.commit(func(m *manifest) error {
		m.Identity.Cluster = id
		return nil
	})
}

// label leaves the cluster's label, and no other.
func (s *Store) label(cluster string) error {
	names, err := s.dir.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		if strings.HasPrefix(name, labelPrefix) && name != labelPrefix+cluster {
			err = errors.Join(err, s.dir.Remove(name))
		}
	}
	if cluster == "" || slices.Contains(names, labelPrefix+cluster) {
		return err
	}
	return cmp.Or(err, writeFile(reservedDir{s.dir, s}, labelPrefix+cluster), s.dir.Sync())
}

// belongsTo reports whether a store that is not open is known to be a cluster's.
func belongsTo(path, cluster string) bool {
	if m, err := readManifest(path); err == nil && m.Identity.Cluster != "" {
		return m.Identity.Cluster == cluster
	}
	return exists(path, logDirName, labelPrefix+cluster)
}
