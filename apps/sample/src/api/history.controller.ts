import { Controller, Get } from '@nestjs/common';
import { HistoryReport } from '../history/history-report.js';

@Controller('history')
export class HistoryController {
  constructor(private readonly report: HistoryReport) {}

  /** How many readings of each type the stream holds. */
  @Get()
  counts(): Promise<Record<string, number>> {
    return this.report.countByType();
  }
}
