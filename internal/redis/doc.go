// Package redis shares budgets and bans between instances, through Redis or
// Valkey. When the server is slow or down, each instance goes on by itself.
//
// A call that fails is not tried again, since that could spend a budget twice. Only the client of a
// Cluster does so, which can cost a bot one more delay. The library writes its own lines to standard
// error, because its log is shared with other modules and is not ours to silence.
//
// # Keys
//
// The keys are at format version 1, and the entries of the stream at version 2. Each expires by itself.
//
//	robots:v1:pace:<site>:<bot>:<verified>[:<network>]
//
// holds the time for which the bot's last request is booked, in microseconds on Redis's clock. Site
// and bot are query-escaped, and verified is true or false.
//
//	robots:v1:hop:{<key>}:<hash>
//
// is a redirect that the bot with the budget <key> may follow within a minute. The hash is of its
// URL, and the value counts the redirects in a row.
//
//	robots:v1:bans
//
// is a stream of about 200,000 entries at most. Each has ttl (from the entry's ID), site, network,
// lifted (0 or 1), from (the instance), rule, line and bot. Version 2 adds version, at (the server's
// time, which replaces the ID's), changed (when the change was made) and keep (for how long it
// replaces earlier ones). All times are in milliseconds. An entry is deleted soon after keep.
//
//	robots:v1:secret
//
// holds the 32 bytes of the key that signs passes. Whoever can read it can make passes.
//
//	robots:v1:probe
//	robots:v1:probe{<key>}
//
// are written to test the server, or the node that has <key>.
package redis
