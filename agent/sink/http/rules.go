package http

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/spillwaylog/spillway/agent/component"
)

// An outcome is what becomes of an event after a status.
type outcome int

const (
	delivered outcome = iota
	retry
	refuse
)

// rules say which statuses roll an event back. Keys are like "404", "4XX" or anyStatus.
type rules map[string]bool

const anyStatus = ""

var statusKey = regexp.MustCompile(`^[1-5](\d\d|XX)$`)

func readRules(s *component.Settings) rules {
	s.Ignore("defaultBackoff", "backoff.*", "defaultIncrementMetrics", "incrementMetrics.*")
	r := rules{}
	if s.Has("defaultRollback") {
		r[anyStatus] = s.Bool("defaultRollback", true)
	}
	for _, written := range s.Keys("rollback") {
		key := strings.ToUpper(written)
		if r[key] = s.Bool("rollback."+written, true); !statusKey.MatchString(key) {
			s.Errorf("rollback."+written, "does not name a status such as 404, or a class such as 4XX")
		}
	}
	return r
}

func (r rules) outcome(status int) outcome {
	success := status/100 == 2
	rollback, ruled := r[strconv.Itoa(status)]
	if !ruled {
		rollback, ruled = r[strconv.Itoa(status/100)+"XX"]
	}
	if !ruled && !success {
		if rollback, ruled = r[anyStatus]; !ruled {
			rollback = !blamesTheEvent(status)
		}
	}
	switch {
	case rollback:
		return retry
	case success:
		return delivered
	}
	return refuse
}

func blamesTheEvent(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}
