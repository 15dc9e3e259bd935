// Package interceptor holds the built-in interceptors, which set headers, drop
// events or rewrite bodies on the way from a source to its channels.
package interceptor

import (
	"slices"

	"github.com/spillwaylog/spillway/agent/component"
)

const flumePackage = "org.apache.flume.interceptor."

// An editor makes the new header lists of one batch in one allocation, since the
// lists that events come with may not be written to.
type editor struct {
	arena  component.Headers
	events int // in the batch
}

// copyOf returns a list that may be changed, with room for so many more headers.
func (e *editor) copyOf(headers component.Headers, room int) component.Headers {
	size := len(headers) + room
	if size > len(e.arena) {
		// A guess from one unusual event must not be multiplied by the batch.
		e.arena = make(component.Headers, max(size, min(size, 16)*min(e.events, 1024)))
	}
	list := append(e.arena[:0:size], headers...)
	e.arena = e.arena[size:]
	return list
}

// set changes a list from copyOf.
func set(headers component.Headers, key, value string) component.Headers {
	if i := slices.IndexFunc(headers, func(h component.Header) bool { return h.Key == key }); i >= 0 {
		headers[i].Value = value
		return headers
	}
	return append(headers, component.Header{Key: key, Value: value})
}

// editAll replaces each event's headers with edit's result, which must depend on
// nothing else: events that share a list, as a file's lines do, share the new one.
func editAll(events []component.Event, room int, edit func(component.Headers) component.Headers) []component.Event {
	e := editor{events: 1}
	var before, after component.Headers
	for i := range events {
		headers := events[i].Headers
		if i == 0 || len(headers) != len(before) || len(headers) > 0 && &headers[0] != &before[0] {
			before, after = headers, edit(e.copyOf(headers, room))
			e.events = len(events) - i
		}
		events[i].Headers = after
	}
	return events
}
