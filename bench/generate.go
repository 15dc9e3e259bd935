package bench

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// generateLog writes what a web service might log: a few kinds of line whose
// times, addresses and IDs vary, so that they compress about as real logs do.
func generateLog(lines int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	now := time.Date(2026, time.March, 9, 14, 0, 0, 0, time.UTC)
	var text []byte
	var request uint64
	for range lines {
		now = now.Add(time.Duration(random.IntN(9000)) * time.Microsecond)
		if random.IntN(4) == 0 {
			request = random.Uint64()
		}
		text = now.AppendFormat(text, "2006-01-02 15:04:05.000 ")
		switch kind := random.IntN(10); {
		case kind < 5:
			text = fmt.Appendf(text, "INFO [http-worker-%d] shop.gateway.AccessLog: request=%016x client=192.0.2.%d \"%s /api/v2/%s/%d HTTP/1.1\" status=%s bytes=%d\n",
				random.IntN(8), request, random.IntN(255), pick("GET", "GET", "POST"), pick("orders", "customers", "catalog/items"),
				random.IntN(100_000), pick("200", "200", "200", "404"), random.IntN(9000))
		case kind < 9:
			text = fmt.Appendf(text, "DEBUG [db-pool-%d] shop.storage.QueryRunner: request=%016x finished a query on the table %s in %d ms, returning %d rows\n",
				random.IntN(4), request, pick("orders", "customers", "stock_levels"), random.IntN(40), random.IntN(20))
		default:
			text = fmt.Appendf(text, "WARN [payments-%d] shop.payments.ProviderClient: request=%016x the provider did not answer in time; attempt %d of 5 follows after a pause\n",
				random.IntN(2), request, 2+random.IntN(3))
		}
	}
	return text
}
