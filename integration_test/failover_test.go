//go:build unix

package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// loseANode runs two instances under load, and checks that they share before and after a loss.
func loseANode(t *testing.T, url string, lose func()) {
	var fleet []*server
	for range 2 {
		s := newServer(t)
		s.runProcess(behindProxy+"robots {\nverify off\nredis "+url+"\n}", inline("User-agent: *\nCrawl-delay: 3600", "crawl_delay {\nburst 5\n}", "trap /trap/")+page)
		fleet = append(fleet, s)
	}
	shares := func(address string) {
		t.Helper()
		fleet[0].get(person, "/trap/", from(address))
		eventually(t, func() bool { return fleet[1].get(person, "/", from(address)).status == 403 })
		for i := range 6 { // in a cluster, on several nodes
			assert.EqualValues(t, 5, flood(t, fleet, fmt.Sprint(address, "-", i)))
		}
	}
	shares("198.51.100.1")

	defer keepBusy(t, fleet)()
	lose()
	for _, s := range fleet {
		eventually(t, func() bool { return len(s.logged("caddy.log", "Redis is answering again")) > 0 })
	}
	shares("198.51.100.2")
}

func redisClient(t *testing.T, address string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: address})
	t.Cleanup(func() { client.Close() })
	return client
}

func isInStep(t *testing.T, replica *testenv.Redis) func() bool {
	client := redisClient(t, replica.Address)
	return func() bool {
		return strings.Contains(client.Info(t.Context(), "replication").Val(), "master_link_status:up")
	}
}

func TestSentinelFailover(t *testing.T) {
	testenv.Slow(t)
	parallel(t)
	master := testenv.StartRedis(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(master.Address)
	eventually(t, isInStep(t, testenv.StartRedis(t, "--replicaof", host, port)))

	address, config := testenv.FreeAddress(t), filepath.Join(t.TempDir(), "sentinel.conf")
	_, sentinelPort, _ := net.SplitHostPort(address)
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\nsentinel monitor main %s %s 1\n"+
		"sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n", sentinelPort, host, port), 0o600))
	testenv.Start(t, exec.Command(testenv.Program(t, "redis-server", "valkey-server"), config, "--sentinel"), address)

	// The first Sentinel in the URL is down.
	loseANode(t, "redis+sentinel://"+testenv.FreeAddress(t)+"?master_name=main&addr="+address, master.Kill)
}

func TestClusterLosesANode(t *testing.T) {
	testenv.Slow(t)
	parallel(t)
	var nodes []*testenv.Redis
	var clients []*redis.Client
	var ids []string
	for range 6 {
		_, bus, _ := net.SplitHostPort(testenv.FreeAddress(t))
		node := testenv.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0")
		client := redisClient(t, node.Address)
		host, port, _ := net.SplitHostPort(node.Address)
		for _, other := range clients {
			require.NoError(t, other.Do(t.Context(), "cluster", "meet", host, port, bus).Err())
		}
		nodes, clients, ids = append(nodes, node), append(clients, client), append(ids, client.ClusterMyID(t.Context()).Val())
	}
	const slots = 16384
	for i, client := range clients[:3] {
		require.NoError(t, client.ClusterAddSlotsRange(t.Context(), i*slots/3, (i+1)*slots/3-1).Err())
		eventually(t, func() bool { return clients[3+i].ClusterReplicate(t.Context(), ids[i]).Err() == nil })
	}
	for i, client := range clients {
		eventually(t, func() bool { return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
		eventually(t, isInStep(t, nodes[3+i%3]))
	}
	hasBans := nodes[(clients[0].ClusterKeySlot(t.Context(), "robots:v1:bans").Val()*3+2)/slots]
	loseANode(t, "redis+cluster://"+nodes[0].Address+"?addr="+nodes[1].Address, hasBans.Kill)
}

func TestRedisWarnsInTheModulesLog(t *testing.T) {
	s := newServer(t)
	s.runProcess("log ours {\ninclude robots\noutput file $DIR/ours.log\n}\nrobots {\nverify off\nredis redis://"+testenv.FreeAddress(t)+"\n}", trapped+page)
	eventually(t, func() bool { return len(s.logged("ours.log", "Redis is not answering")) == 1 })
}
