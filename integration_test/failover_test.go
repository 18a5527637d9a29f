//go:build unix

package integration

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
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
		eventually(t, func() bool { status := s.status(); return status.Redis.Failures > 0 && status.Redis.Up })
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

// The Sentinel and the master have certificates for their own names, which the system does not trust.
func TestSentinelWithTLSAndPassword(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reads SSL_CERT_FILE")
	}
	parallel(t)
	const password = "a&b=c+d%#"
	s := newServer(t)
	withTLS := func(name string, certificate *x509.Certificate) (address string, options []string) {
		public, private, _ := ed25519.GenerateKey(nil)
		certificate.SerialNumber, certificate.NotAfter, certificate.Subject.CommonName = big.NewInt(1), time.Now().Add(time.Hour), name
		der, err := x509.CreateCertificate(rand.Reader, certificate, certificate, public, private)
		require.NoError(t, err)
		key, _ := x509.MarshalPKCS8PrivateKey(private)
		s.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		address, file := testenv.FreeAddress(t), filepath.Join(s.dir, name+".pem")
		_, port, _ := net.SplitHostPort(address)
		return address, []string{"--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no"}
	}
	master, options := withTLS("master", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	testenv.StartRedis(t, append(options, "--requirepass", password)...)
	sentinel, options := withTLS("sentinel", &x509.Certificate{DNSNames: []string{"localhost"}})
	s.write("sentinel.conf", "bind 127.0.0.1\nport 0\nsentinel monitor main "+strings.Replace(master, ":", " ", 1)+" 1\nsentinel down-after-milliseconds main 600000\n")
	testenv.Start(t, exec.Command(testenv.Program(t, "redis-server", "valkey-server"), append([]string{filepath.Join(s.dir, "sentinel.conf"), "--sentinel"}, options...)...), sentinel)
	s.write("trusted.pem", corpus.ReadFile(t, filepath.Join(s.dir, "master.pem"))+corpus.ReadFile(t, filepath.Join(s.dir, "sentinel.pem")))

	s.runProcess("robots {\nverify off\nredis rediss+sentinel://"+strings.Replace(sentinel, "127.0.0.1", "localhost", 1)+"?master_name=main&password={env.PASSWORD}\n}",
		inline("User-agent: *\nCrawl-delay: 3600")+page, "PASSWORD="+password, "SSL_CERT_FILE="+filepath.Join(s.dir, "trusted.pem"))
	client := redis.NewClient(&redis.Options{Addr: master, Password: password, TLSConfig: &tls.Config{InsecureSkipVerify: true}})
	defer client.Close()
	eventually(t, func() bool {
		s.get(gptbot, "/", "Host: "+rand.Text())
		return len(client.Keys(t.Context(), "robots:v1:pace:*").Val()) > 0
	})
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
	docs := corpus.ReadFile(t, "../docs/deploy.md")
	rules := regexp.MustCompile("ACL SETUSER caddy (.*)").FindStringSubmatch(docs)[1] + " " + regexp.MustCompile("For a Cluster, add `(.*)`").FindStringSubmatch(docs)[1]
	for _, client := range clients {
		require.NoError(t, client.ACLSetUser(t.Context(), "caddy", strings.Fields(rules)...).Err())
	}
	loseANode(t, "redis+cluster://caddy:PASSWORD@"+nodes[0].Address+"?addr="+nodes[1].Address, hasBans.Kill)
}

func TestRedisWarnsInTheModulesLog(t *testing.T) {
	s := newServer(t)
	s.runProcess("log ours {\ninclude robots\noutput file $DIR/ours.log\n}\nrobots {\nverify off\nredis redis://"+testenv.FreeAddress(t)+"\n}", trapped+page)
	eventually(t, func() bool { return len(s.logged("ours.log", "Redis is not answering")) == 1 })
}
