package dualchannel

import (
	"errors"
	"log/slog"
	"sync"
	"time"
)

// noteInterval is the pause after a round of log lines. What happens meanwhile is summed up.
const noteInterval = time.Second

// An activity is a use of the disk that can fail and recover on its own.
type activity int

const (
	writing activity = iota
	reading
	tidying
	activities
)

var activityNames = [activities]string{"writing the log", "reading the log", "keeping the checkpoint and freeing segments"}

// notes tells the logger what has changed. It does so from a goroutine of its own, so a
// slow logger holds up no put or take.
type notes struct {
	logger  *slog.Logger
	changed signal
	stop    chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	current news
}

type news struct {
	spilling    bool
	spills      int
	queued      int64
	dropped     int64
	dropReason  shortage
	failing     [activities]error
	failures    [activities]int
	lastFailure [activities]error
}

func newNotes(logger *slog.Logger) *notes {
	return &notes{logger: logger, changed: newSignal(), stop: make(chan struct{}), stopped: make(chan struct{})}
}

func (n *notes) update(change func(*news)) {
	n.mu.Lock()
	change(&n.current)
	n.mu.Unlock()
	n.changed.notify()
}

func (n *notes) stateChanged(spilling bool, queued int64) {
	n.update(func(s *news) {
		if s.spilling, s.queued = spilling, queued; spilling {
			s.spills++
		}
	})
}

func (n *notes) dropped(events int64, reason shortage) {
	n.update(func(s *news) { s.dropped, s.dropReason = s.dropped+events, reason })
}

func (n *notes) diskFailed(what activity, err error) {
	n.update(func(s *news) {
		if s.failing[what] == nil {
			s.failures[what]++
		}
		s.failing[what], s.lastFailure[what] = err, err
	})
}

func (n *notes) diskRecovered(what activity) { n.update(func(s *news) { s.failing[what] = nil }) }

func (n *notes) isFailing(what activity) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.current.failing[what] != nil
}

func (n *notes) diskError() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return errors.Join(n.current.failing[:]...)
}

// backlogFound is for Open, before run starts.
func (n *notes) backlogFound(events int64) {
	n.logger.Info("found a backlog on disk, which is delivered first", "events", events)
	n.current.spilling = true
}

// damaged logs at once, so that every range has its line before its events are written off.
func (n *notes) damaged(d Damage) {
	n.logger.Error("damaged data found", "reason", d.Reason, "file", d.File, "offset", d.Offset, "bytes", d.Bytes,
		"firstEvent", d.FirstEvent, "eventsLost", d.Events, "keptAt", d.KeptAt)
}

func (n *notes) run(told news) {
	defer close(n.stopped)
	for running := true; running; {
		select {
		case <-n.changed:
		case <-n.stop:
			running = false
		}
		n.mu.Lock()
		current := n.current
		n.mu.Unlock()
		if n.tell(told, current) {
			select {
			case <-time.After(noteInterval):
			case <-n.stop:
			}
		}
		told = current
	}
}

func (n *notes) tell(was, is news) (said bool) {
	if spills := is.spills - was.spills; spills > 0 && !was.spilling {
		n.logger.Info("spilling to disk: memory is full", "spills", spills, "queued", is.queued)
		said = true
	}
	if !is.spilling && (was.spilling || is.spills > was.spills) {
		n.logger.Info("back in memory: the disk is drained")
		said = true
	}
	if events := is.dropped - was.dropped; events > 0 {
		n.logger.Warn("dropped the oldest events of a full channel", "events", events, "reason", string(is.dropReason))
		said = true
	}
	for what, name := range activityNames {
		failed := is.failures[what] > was.failures[what]
		if failed && was.failing[what] == nil {
			n.logger.Error("the disk is failing; trying again", "while", name, "error", is.lastFailure[what])
			said = true
		}
		if is.failing[what] == nil && (failed || was.failing[what] != nil) {
			n.logger.Info("no disk failure remains", "while", name)
			said = true
		}
	}
	return said
}

// close returns when the last lines are written.
func (n *notes) close() {
	close(n.stop)
	<-n.stopped
}
