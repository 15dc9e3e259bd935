package dualchannel

import "time"

// An instant is nanoseconds since 1970. Within one process it never steps back.
type instant int64

var processStart = time.Now()

func now() instant { return instant(processStart.UnixNano() + int64(time.Since(processStart))) }

func (t instant) since(earlier instant) time.Duration { return time.Duration(max(0, t-earlier)) }
