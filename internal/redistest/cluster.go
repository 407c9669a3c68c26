package redistest

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

// A Cluster is a Redis Cluster of three masters and no replicas. When one is
// killed, the others go on serving their own slots.
type Cluster struct {
	Nodes []*Server
}

// StartCluster returns once every node serves its third of the slots, which
// takes Redis about two seconds. It skips or fails as [Start] does.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	const nodes, slots = 3, 16384
	c := new(Cluster)
	var meetings []string
	for i := range nodes {
		var busPort string
		node := start(t, func() []string {
			busPort = freePort(t)
			return []string{"--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-require-full-coverage", "no"}
		})
		node.must(fmt.Sprintf("CLUSTER ADDSLOTSRANGE %d %d", i*slots/nodes, (i+1)*slots/nodes-1))
		node.must(fmt.Sprintf("CLUSTER SET-CONFIG-EPOCH %d", i+1))
		// Meeting every earlier node is quicker than waiting for gossip.
		for _, meet := range meetings {
			node.must(meet)
		}
		host, port, _ := net.SplitHostPort(node.Addr)
		meetings = append(meetings, fmt.Sprintf("CLUSTER MEET %s %s %s", host, port, busPort))
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		if !node.await("CLUSTER INFO", fmt.Sprintf("cluster_state:ok\r\ncluster_slots_assigned:%d\r\n", slots)) {
			t.Fatalf("the node at %s did not join the cluster", node.Addr)
		}
	}
	return c
}

// Addrs returns the nodes' addresses.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

func (s *Server) must(command string) {
	s.t.Helper()
	if reply, err := s.ask(command); err != nil || !strings.HasPrefix(reply, "+OK") {
		s.t.Fatalf("%s: reply %q, error %v", command, reply, err)
	}
}
