package redis

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// secretLife is how long the shared key outlasts the last instance that uses it.
const secretLife = 90 * 24 * time.Hour

var shareScript = redis.NewScript(`
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[1])
`)

// ShareKey offers the key that signs passes, and returns the one that all instances
// use, which is the first that was offered.
func (s *Store) ShareKey(ctx context.Context, offer []byte) ([]byte, error) {
	client := s.client.Load()
	if client == nil {
		return nil, errors.New("not connected to Redis")
	}
	shared, err := shareScript.Run(ctx, *client, []string{keyPrefix + "secret"}, offer, int64(secretLife.Seconds())).Text()
	return []byte(shared), err
}
