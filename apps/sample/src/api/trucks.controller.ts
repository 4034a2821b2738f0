import { Controller, Get, NotFoundException, Param, ParseIntPipe, ServiceUnavailableException } from '@nestjs/common';
import { AmqpError, AmqpRpcClient } from 'nestjs-amqp-kit';
import { QUERIES } from '../telemetry/exchanges.js';
import { GpsDto } from '../telemetry/readings.dto.js';

@Controller('trucks')
export class TrucksController {
  constructor(private readonly rpc: AmqpRpcClient) {}

  /** "Where is this truck?", put to dispatch over RPC. */
  @Get(':id/position')
  async position(@Param('id', ParseIntPipe) id: number): Promise<GpsDto> {
    const position = await this.askDispatch(id);
    if (position === null) throw new NotFoundException(`Truck ${id} has not reported a position`);
    return position;
  }

  private async askDispatch(id: number): Promise<GpsDto | null> {
    try {
      return await this.rpc.request<GpsDto | null>(QUERIES, `truck.${id}.position`, {}, { timeoutMs: 2_000 });
    } catch (error) {
      if (error instanceof AmqpError && error.retryable) {
        throw new ServiceUnavailableException('Dispatch did not answer', { cause: error });
      }
      throw error;
    }
  }
}
