package derive

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// deriveRedis refuses to turn the append-only file on by a restart. Redis and Valkey
// would then pass over their snapshot, start with no keys, and later save that over it.
func deriveRedis(c *Context) {
	program, configs := "redis", []string{"/etc/redis/redis.conf", "/etc/redis.conf"}
	if hostview.Within(c.Name, "/etc/valkey") {
		program, configs = "valkey", []string{"/etc/valkey/valkey.conf"}
	}
	var losesKeys bool
	c.Old.Try(func() {
		losesKeys = slices.ContainsFunc(configs, func(config string) bool {
			old, next := redisSettings(c.Old, config), redisSettings(c.Next, config)
			inDir := func(key string) string { return path.Join(next["dir"], next[key]) }
			return !strings.EqualFold(old["appendonly"], "yes") && strings.EqualFold(next["appendonly"], "yes") &&
				len(c.Old.List(inDir("appenddirname"))) == 0 && !c.Old.Exists(inDir("appendfilename")) && holdsKeys(c.Old, inDir("dbfilename"))
		})
	})
	if losesKeys {
		c.Refuse("a restart that turns appendonly on would lose all keys; first run `" + program +
			"-cli config set appendonly yes`, and wait until `info persistence` shows no rewrite in progress")
	}
}

func redisSettings(v *hostview.View, config string) map[string]string {
	settings := map[string]string{"dir": "/", "dbfilename": "dump.rdb", "appenddirname": "appendonlydir", "appendfilename": "appendonly.aof"}
	for statement := range withIncludes(v, config, "\n", path.Dir(config)) {
		key, value, _ := strings.Cut(statement, " ")
		settings[strings.ToLower(key)] = strings.Trim(value, `"'`)
	}
	return settings
}

// holdsKeys reports whether a snapshot has more than its header.
func holdsKeys(v *hostview.View, snapshot string) bool {
	const maxHeader, selectDB, resizeDB = 1024, 0xfe, 0xfb
	if v.Stat(snapshot).Content.Size > maxHeader {
		return true
	}
	data, _ := v.TryRead(snapshot)
	for i := 2; i < len(data); i++ {
		if data[i-2] == selectDB && data[i] == resizeDB {
			return true
		}
	}
	return false
}
