package escape

import (
	"cmp"
	"strconv"
	"time"

	"github.com/spillwaylog/spillway/dualchannel"
)

// A Clock says how an event's time is found. The zero value reads the timestamp header in the local zone.
type Clock struct {
	IgnoreHeader bool
	Zone         *time.Location
	// The calendar field RoundUnit (time.Second, time.Minute or time.Hour) is floored
	// to a multiple of RoundValue. Zero means no rounding.
	RoundUnit  time.Duration
	RoundValue int
}

type moment struct {
	rounded time.Time
	millis  int64
}

func (c Clock) read(headers dualchannel.Headers, now time.Time) moment {
	t := now
	if !c.IgnoreHeader {
		t = Timestamp(headers, now)
	}
	t = t.In(cmp.Or(c.Zone, time.Local))
	return moment{rounded: c.round(t), millis: t.UnixMilli()}
}

func (c Clock) round(t time.Time) time.Time {
	if c.RoundValue == 0 {
		return t
	}
	hour, minute, second := t.Clock()
	// Subtracting keeps the two passes of an hour that daylight saving repeats apart.
	switch c.RoundUnit {
	case time.Second:
		return t.Add(-time.Duration(second%c.RoundValue) * time.Second)
	case time.Minute:
		return t.Add(-time.Duration(minute%c.RoundValue*60+second) * time.Second)
	}
	year, month, day := t.Date()
	return time.Date(year, month, day, hour-hour%c.RoundValue, 0, 0, 0, t.Location())
}

var timeFields = map[byte]part{
	'Y': layout("2006"), 'y': layout("06"),
	'm': layout("01"), 'n': layout("1"),
	'd': layout("02"), 'e': layout("2"), 'j': layout("002"),
	'a': layout("Mon"), 'A': layout("Monday"),
	'b': layout("Jan"), 'B': layout("January"),
	'H': layout("15"), 'I': layout("03"), 'l': layout("3"),
	'M': layout("04"), 'S': layout("05"), 'p': layout("PM"),
	'D': layout("01/02/06"), 'c': layout("Mon Jan 2 15:04:05 2006"), 'z': layout("-0700"),
	'k': number(func(at moment) int64 { return int64(at.rounded.Hour()) }),
	's': number(func(at moment) int64 { return at.rounded.Unix() }),
	't': number(func(at moment) int64 { return at.millis }),
}

func layout(layout string) part {
	return func(dst []byte, _ dualchannel.Headers, at moment) []byte { return at.rounded.AppendFormat(dst, layout) }
}

func number(of func(moment) int64) part {
	return func(dst []byte, _ dualchannel.Headers, at moment) []byte { return strconv.AppendInt(dst, of(at), 10) }
}
