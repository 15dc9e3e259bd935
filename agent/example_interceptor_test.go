package agent_test

import (
	"bytes"

	"github.com/spillwaylog/spillway/agent/component"
)

var upperInterceptor = component.InterceptorType{
	Name: "upper",
	New:  func(*component.Env, *component.Settings) component.Interceptor { return upper{} },
}

type upper struct{}

func (upper) Intercept(events []component.Event) []component.Event {
	for i := range events {
		events[i].Body = bytes.ToUpper(events[i].Body) // a new body: the old one is the source's
	}
	return events
}
