import type { IncomingMessage, ServerResponse } from 'node:http';
import { Controller, Get, Req, Res } from '@nestjs/common';
import { Metrics } from './metrics.js';

@Controller('metrics')
export class MetricsController {
  constructor(private readonly metrics: Metrics) {}

  @Get()
  scrape(@Req() request: IncomingMessage, @Res() response: ServerResponse) {
    this.metrics.exporter.getMetricsRequestHandler(request, response);
  }
}
