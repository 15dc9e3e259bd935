package thriftwire

import (
	"errors"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/spillwaylog/spillway/agent/internal/rpc"
	"github.com/spillwaylog/spillway/dualchannel"
)

func (m *message) writeEvents(events []dualchannel.Event) {
	_ = m.WriteListBegin(noContext, thrift.STRUCT, len(events))
	for i := range events {
		m.writeEvent(&events[i])
	}
}

func (m *message) writeEvent(e *dualchannel.Event) {
	_ = m.WriteStructBegin(noContext, "")
	_ = m.WriteFieldBegin(noContext, "", thrift.MAP, fieldHeaders)
	_ = m.WriteMapBegin(noContext, thrift.STRING, thrift.STRING, len(e.Headers))
	for _, h := range e.Headers {
		_ = m.WriteString(noContext, h.Key)
		_ = m.WriteString(noContext, h.Value)
	}
	_ = m.WriteFieldBegin(noContext, "", thrift.STRING, fieldBody)
	_ = m.WriteBinary(noContext, e.Body)
	m.endStruct()
}

func (m *message) readEvents(batch *rpc.Batch) error {
	kind, count, err := m.ReadListBegin(noContext)
	switch {
	case err != nil:
		return err
	case count > rpc.MaxCallEvents:
		return rpc.ErrTooManyEvents
	case count > 0 && kind != thrift.STRUCT:
		return errors.New("the list does not hold events")
	}
	for range count {
		if err := m.readEvent(batch); err != nil {
			return err
		}
	}
	return nil
}

func (m *message) readEvent(batch *rpc.Batch) error {
	var body []byte
	err := m.readStruct(func(id int16, kind thrift.TType) (known bool, err error) {
		switch {
		case id == fieldHeaders && kind == thrift.MAP:
			return true, m.readHeaders(batch)
		case id == fieldBody && kind == thrift.STRING:
			body, err = m.sliceBinary()
			return true, err
		case id == fieldHeaders:
			return true, errors.New("an event's headers are not a map")
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	if body == nil {
		return errors.New("an event has no body")
	}
	return batch.AddEvent(body)
}

func (m *message) readHeaders(batch *rpc.Batch) error {
	keyKind, valueKind, count, err := m.ReadMapBegin(noContext)
	if err != nil {
		return err
	}
	if count > 0 && (keyKind != thrift.STRING || valueKind != thrift.STRING) {
		return errors.New("an event's headers are not strings")
	}
	for range count {
		key, err := m.sliceBinary()
		if err != nil {
			return err
		}
		value, err := m.sliceBinary()
		if err != nil {
			return err
		}
		if err := batch.AddHeader(key, value); err != nil {
			return err
		}
	}
	return nil
}
