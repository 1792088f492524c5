from perdure.temporal.executions import is_polled as is_polled
