package bench

import (
	"testing"
	"time"
)

// SetPatience shortens the wait for lost events.
func SetPatience(t *testing.T, d time.Duration) {
	before := patience
	patience = d
	t.Cleanup(func() { patience = before })
}
