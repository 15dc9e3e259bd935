package dualchannel

// A signal wakes one goroutine, now or when it next waits. Notices merge, so the one
// that wakes must look at the state rather than count them.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
