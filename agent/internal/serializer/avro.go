package serializer

import (
	"bytes"

	"github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"

	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/dualchannel"
)

const eventSchema = `{"type":"record","name":"Event","fields":[` +
	`{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}`

func readAvro(s *component.Settings) Format {
	options := []ocf.EncoderFunc{
		ocf.WithCodec(ocf.CodecName(s.Enum("compressionCodec", "null", "null", "deflate", "snappy", "zstandard"))),
		ocf.WithBlockLength(0),
		ocf.WithBlockSize(s.Int("syncIntervalBytes", 2048000, 32, 1<<30)),
	}
	return func() Encoder { return &avroContainer{options: options} }
}

type avroContainer struct {
	options   []ocf.EncoderFunc
	container *ocf.Encoder
	out       bytes.Buffer
}

func (a *avroContainer) Append(dst []byte, events []dualchannel.Event) (_ []byte, err error) {
	a.out = *bytes.NewBuffer(dst)
	if a.container == nil {
		if a.container, err = ocf.NewEncoder(eventSchema, &a.out, a.options...); err != nil {
			return nil, err
		}
	}
	record := avro.NewWriter(nil, 512)
	for _, event := range events {
		record.Reset(nil)
		if len(event.Headers) > 0 {
			record.WriteLong(int64(len(event.Headers)))
		}
		for _, header := range event.Headers {
			record.WriteString(header.Key)
			record.WriteString(header.Value)
		}
		record.WriteLong(0)
		record.WriteBytes(event.Body)
		if _, err := a.container.Write(record.Buffer()); err != nil {
			return nil, err
		}
	}
	err = a.container.Flush()
	return a.out.Bytes(), err
}
