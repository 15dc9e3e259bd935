package agent_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/componenttest"
)

type interceptorFunc func([]component.Event) []component.Event

func (f interceptorFunc) Intercept(events []component.Event) []component.Event { return f(events) }

func interceptorType(name string, f interceptorFunc) component.InterceptorType {
	return component.InterceptorType{Name: name, New: func(*component.Env, *component.Settings) component.Interceptor { return f }}
}

var dropX = interceptorType("dropx", func(events []component.Event) []component.Event {
	return slices.DeleteFunc(events, func(e component.Event) bool { return string(e.Body) == "x" })
})

func TestInterceptorsRunInOrderBeforeTheSelector(t *testing.T) {
	w := newWorld(t)
	w.extra = component.Registry{dropX, interceptorType("tag", func(events []component.Event) []component.Event {
		for i := range events {
			if string(events[i].Body) == "boom" {
				panic("oops")
			}
			events[i] = tagged("two")
		}
		return events
	})}
	a := w.start(multiplexed, "sources.r1.interceptors = b a", "sources.r1.interceptors.b.type = dropx", "sources.r1.interceptors.a.type = tag")
	wantError(t, w.output().Put(t.Context(), componenttest.Events("fine", "boom")), "panic: oops (in agent_test.TestInterceptors")
	input := componenttest.Events("x", "y")
	w.put(input...)
	w.expect("k2", tagged("two"))
	if got := componenttest.Bodies(input); !slices.Equal(got, []string{"x", "y"}) || a.Status().Sources[0].Filtered != 1 {
		t.Errorf("the source's slice became %q; status %+v", got, a.Status().Sources[0])
	}
}

func TestAnEventThatAnInterceptorGivesUpOnIsSetAside(t *testing.T) {
	for _, shape := range []string{simple, forked} {
		w := newWorld(t)
		w.extra = component.Registry{dropX, interceptorType("mask", func(events []component.Event) []component.Event {
			for i := range events {
				if string(events[i].Body) == "x" {
					events[i].Headers = events[i].Headers.With(component.SetAsideHeader, "too slow")
				}
			}
			return events
		})}
		w.behave("k1", down)
		a := w.start(shape, "channels.c1.type = memory",
			"sources.r1.interceptors = a b", "sources.r1.interceptors.a.type = mask", "sources.r1.interceptors.b.type = dropx")
		w.put(componenttest.Events("y", "x", "z")...)
		receipt, err := w.output().PutAsync(t.Context(), componenttest.Events("x"))
		if w.must(err); shape == simple && receipt.Safe() {
			t.Error("the receipt does not cover the put before it")
		}
		letters := w.dump(a.Status().DeadLetters.RefusedFolder)
		const want = "{[{spillway.dead.reason set aside by an interceptor} {spillway.dead.from r1} {spillway.dead.detail too slow}] x}"
		if len(letters) != 2 || fmt.Sprintf("%s", letters[0]) != want {
			t.Errorf("dead letters are %s", letters)
		}
		w.behave("k1", nil)
		w.expect("k1", componenttest.Events("y", "z")...)
	}
}
